#!/usr/bin/env bash
# What the command says of a server that answers wrongly, is full, or has gone back in time.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

test_malformed_replies_are_named() {
    local fake
    fake=$(proxy start)
    export LEASEFENCE_ENDPOINTS=$fake LEASEFENCE_CONNECT_TIMEOUT=2s
    proxy answer-body "$fake" '{"header":'
    refuses 69 malformed run -n "$NAME" -- touch ran
    proxy answer-error "$fake" 14 $'sick \e[2J'
    refuses 69 sick run -n "$NAME" -- touch ran
    not has err $'\e'
    proxy answer-garbage "$fake" $'SSH-2.0-OpenSSH_9.2\r\n'
    refuses 69 "${fake#*//}" run -n "$NAME" -- touch ran
    [[ ! -e ran ]]
}

test_a_gateway_that_is_off_is_named() {
    use_cluster --gateway-off
    refuses 69 enable-grpc-gateway run --transport gateway --connect-timeout 2s "$NAME" -- true
}

test_a_full_database_gives_74() {
    use_cluster -- --quota-backend-bytes=300000
    wait_until not "${ETCDCTL[@]}" put filler "$(printf %0100000d 0)" >/dev/null 2>&1
    refuses 74 space run "$NAME" -- touch ran
    [[ ! -e ran ]]
}

test_a_restore_ends_holds_and_the_guard_names_the_cure() {
    use_cluster
    local snapshot
    snapshot=$(cluster snapshot)
    for _ in 1 2 3; do
        leasefence run "$NAME" -- leasefence file write data -- echo before
    done
    hold "$NAME" 2>message
    cluster restore "$snapshot"
    ends_with 79 $!
    refuses 79 restore run "$NAME" -- leasefence file write data -- echo after
    equal "$(<data)" before
}

run_tests
