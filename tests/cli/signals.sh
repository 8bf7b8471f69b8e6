#!/usr/bin/env bash
# TERM and INT end every subcommand, however it was started.
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

# No wait of the library ends by itself within a test's patience.
export LEASEFENCE_CONNECT_TIMEOUT=10m LEASEFENCE_TTL=10m

DEAF=(env '--ignore-signal=TERM,INT' '--block-signal=TERM,INT')

is_connected() {
    (($(proxy count "$1" accepted) > 0))
}

has_no_lease() {
    [[ $("${ETCDCTL[@]}" lease list) == "found 0 leases" ]]
}

test_every_subcommand_ends_while_it_connects() {
    local words silent
    for words in "run job -- true" "elect job -- true" "leader job" "leader -f job" status \
        "status --watch" "break --token 1 job" "put --lock job --token 1 key value" doctor \
        "transfer job" "shards --count 2 job -- true" "once --clear job" "advance --past 1" "get key" \
        "check --lock job --token 1" "delete --lock job --token 1 key"; do
        silent=$(proxy start)
        # shellcheck disable=SC2086  # the words are arguments
        "${DEAF[@]}" leasefence --endpoints "$silent" $words >out &
        wait_until is_connected "$silent"
        kill -INT $!
        ends_with 130 $!
    done
}

test_a_waiter_and_a_holder_leave_nothing_behind() {
    local signal holder
    for signal in TERM INT; do
        "${DEAF[@]}" leasefence run "$NAME" -- linger "$signal" &
        holder=$!
        wait_until test -s "$signal"
        "${DEAF[@]}" leasefence elect "$NAME" -- true &
        wait_until has_keys "$NAME/" 2
        kill "-$signal" $!
        ends_with $((128 + $(kill -l "$signal"))) $!
        kill "-$signal" "$holder"
        ends_with 143 "$holder"
        has_no_lease
    done
}

test_a_silent_etcd_does_not_delay_the_end() {
    local link holder
    link=$(proxy start "$ENDPOINTS")
    hold --endpoints "$link" "$NAME"
    holder=$!
    start leasefence run --endpoints "$link" "$NAME" -- true
    wait_until has_keys "$NAME/" 2
    proxy hold "$link" replies
    kill -TERM "$holder" $!
    ends_with 143 "$holder"
    ends_with 143 $!
    has_keys "$NAME/" 0
    proxy heal "$link"
    wait_until has_no_lease
}

test_doctor_and_once_revoke_their_leases() {
    local link words
    link=$(proxy start "$ENDPOINTS")
    proxy delay "$link" replies 200
    for words in doctor "once --clear $NAME"; do
        # shellcheck disable=SC2086  # the words are arguments
        start leasefence --endpoints "$link" $words >out
        wait_until not has_no_lease
        kill -TERM $!
        ends_with 143 $!
        has_no_lease
    done
}

test_pid_1_ends_too() {
    local as_init=(unshare --map-current-user --pid --fork --kill-child --mount-proc) words silent
    "${as_init[@]}" true 2>/dev/null || skip "pid namespaces"
    for words in "run job -- true" "leader -f job"; do
        silent=$(proxy start)
        # shellcheck disable=SC2086  # the words are arguments
        start "${as_init[@]}" leasefence --endpoints "$silent" $words
        wait_until is_connected "$silent"
        kill -TERM "$(pgrep -P $!)"
        ends_with 143 $!
    done
}

use_cluster
run_tests
