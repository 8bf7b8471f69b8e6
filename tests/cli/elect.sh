#!/usr/bin/env bash
# `elect` and `leader`, and living side by side with etcdctl.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

leads() {
    [[ $(leasefence leader "$NAME" 2>/dev/null) == "$1" ]]
}

test_elect_ends_with_its_command() {
    exits 5 leasefence elect --value one "$NAME" -- sh -c \
        'leasefence leader "$LEASEFENCE_LOCK" && leasefence put elected yes && exit 5'
    equal "$(<out) $(cluster get elected)" "one yes"
    exits 1 leasefence leader "$NAME"
    exits 127 leasefence elect "$NAME" -- no-such-program
    [[ $(leasefence elect "$NAME" -- leasefence leader "$NAME") == "$HOSTNAME":[0-9]* ]]
}

test_candidates_take_turns_and_stand_again() {
    start leasefence leader --follow "$NAME" >leaders
    local follower=$!
    wait_until has_lines leaders 1
    start leasefence elect --value a "$NAME" -- linger a 2>message
    local a=$!
    wait_until has_lines a 1
    start leasefence elect --value b "$NAME" -- linger b
    local b=$!
    wait_until has_keys "$NAME/" 2
    [[ ! -e b ]]

    leasefence break --token "$(token_of "$NAME")" "$NAME"
    wait_until has_lines b 1
    wait_until has message "was stopped"
    none-alive a
    wait_until has_keys "$NAME/" 2
    stop $b
    wait_until has_lines a 2
    equal "$(sed -n '2s/.* //p' a)" "$(token_of "$NAME")"
    stop $a
    wait_until has_lines leaders 5
    equal "$(paste -sd, leaders)" ",a,b,a,"
    stop $follower
}

test_a_candidate_told_to_stop_does_not_stand_again() {
    start leasefence elect "$NAME" -- sh -c 'trap "touch told" TERM; linger pids & while :; do wait; done' 2>message
    wait_until test -s pids
    kill -TERM $!
    wait_until test -e told
    leasefence break --token "$(token_of "$NAME")" "$NAME"
    ends_with 79 $!
    has_keys "$NAME/" 0
}

test_a_leaders_value_is_escaped_unless_raw() {
    local value=$'caf\xc3\xa9 "\\" \e[2J\n\xc2\x9b\xff\xe2\x80\xae'
    start leasefence elect --value "$value" "$NAME" -- linger pids
    wait_until test -s pids
    equal "$(leasefence leader "$NAME")" $'caf\xc3\xa9'' "\" \x1b[2J\x0a\xc2\x9b\xff\xe2\x80\xae'
    equal "$(leasefence leader --raw "$NAME")" "$value"
    stop $!
}

test_etcdctl_lock_and_run_exclude_each_other() {
    start "${ETCDCTL[@]}" lock "$NAME" >key
    wait_until test -s key
    exits 75 leasefence run -n "$NAME" -- true
    exits 75 leasefence run -n --shared "$NAME" -- true
    equal "$(leasefence status --json "$NAME" | jq -r '.locks[] | .name + "/" + .holders[].lease_hex')" "$(<key)"
    stop_etcdctl $!

    # mkdir fails if two are inside at once.
    local work=(sh -c 'mkdir inside && sleep 0.02 && rmdir inside && echo >>rounds') workers=()
    for _ in 1 2 3 4 5; do
        start "${ETCDCTL[@]}" lock "$NAME" -- "${work[@]}"
        workers+=($!)
        start leasefence run "$NAME" -- "${work[@]}"
        workers+=($!)
    done
    for worker in "${workers[@]}"; do
        ends_with 0 "$worker"
    done
    equal "$(wc -l <rounds)" 10
}

test_etcdctl_lock_waits_for_run() {
    start leasefence run "$NAME" -- linger pids
    local wrapper=$!
    wait_until test -s pids
    start "${ETCDCTL[@]}" lock "$NAME" -- none-alive pids
    wait_until has_keys "$NAME/" 2
    stop $wrapper
    ends_with 0 $!
}

test_etcdctl_elect_and_elect_see_each_other() {
    start "${ETCDCTL[@]}" elect "$NAME" theirs >campaign
    local theirs=$!
    wait_until leads theirs
    start "${ETCDCTL[@]}" elect --listen "$NAME" >observed
    local listener=$!
    start leasefence elect --value ours "$NAME" -- linger pids
    wait_until has_keys "$NAME/" 2
    [[ ! -e pids ]]
    stop_etcdctl $theirs
    wait_until test -s pids
    wait_until has observed ours
    stop $!
    kill $listener
}

stop_etcdctl() {
    kill -INT "$1"
    wait_until gone "$1"
}

use_cluster
run_tests
