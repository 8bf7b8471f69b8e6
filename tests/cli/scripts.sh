#!/usr/bin/env bash
# What scripts use: check, get, put, delete, nested calls, flock's options, and leader's formats.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

# Holds $NAME, and gives the test its token.
enter_hold() {
    hold "$NAME"
    LEASEFENCE_TOKEN=$(token_of "$NAME")
    export LEASEFENCE_TOKEN LEASEFENCE_LOCK=$NAME
}

test_a_stale_token_can_do_nothing() {
    enter_hold
    exits 0 leasefence check
    [[ ! -s out && ! -s err ]]
    leasefence put kept 1
    stop $!
    exits 79 leasefence check
    exits 79 leasefence get kept
    exits 79 leasefence get --prefix kept
    exits 79 leasefence delete kept
    unset LEASEFENCE_TOKEN LEASEFENCE_LOCK
    equal "$(leasefence get kept)" 1
    equal "$(leasefence run -s "$NAME" -- leasefence get kept)" 1
    exits 79 leasefence run -s "$NAME" -- leasefence check
    refuses 64 "no token" check
    refuses 64 "no token" delete kept
}

test_values_pass_byte_for_byte() {
    enter_hold
    printf 'a\0b\xff\r\n\n' >odd
    : >empty
    head -c $((1024 * 1024 - 3)) /dev/urandom >largest
    for file in odd empty largest; do
        leasefence put key <"$file"
        leasefence get key | cmp - "$file"
    done
    exits 0 leasefence delete key
    refuses 1 '"key"' get key
    [[ ! -s out ]]
    refuses 1 '"key"' delete key
    refuses 64 "$NAME/" delete "$NAME/key"
    stop $!
}

test_put_refuses_input_that_may_be_cut_off_or_is_too_large() {
    enter_hold
    echo whole | leasefence put --trust-pipe input
    echo half | refuses 64 --trust-pipe put input
    refuses 64 "too large" put --trust-pipe input </dev/zero
    refuses 74 "cannot read" put --trust-pipe input <.
    equal "$(cluster get input)" whole
    stop $!
}

test_get_lists_a_prefix() {
    enter_hold
    leasefence put list.b $'two\nlines'
    leasefence put list.a 1
    equal "$(leasefence get --prefix list.)" $'list.a\t1\nlist.b\ttwo\\x0alines'
    leasefence get --prefix -z list. | cmp - <(printf 'list.a\0%s\0list.b\0two\nlines\0' 1)
    printf '\0\xff' | leasefence put --trust-pipe list.b
    refuses 64 --json get --prefix -z list.
    equal "$(leasefence get --prefix --json list.)" \
        '{"key":"list.a","value":"1"}'$'\n''{"key":"list.b","value":"\u0000\ufffd","value_hex":"00ff"}'
    exits 0 leasefence get --prefix nothing
    [[ ! -s out ]]
    stop $!
}

test_a_nested_call_does_not_wait_for_itself() {
    local inner=(-- leasefence run "$NAME" -- touch ran)
    refuses 64 "runs under" run "$NAME" "${inner[@]}"
    refuses 64 "runs under" run -s "$NAME" "${inner[@]}"
    refuses 64 "runs under" run other "$NAME" "${inner[@]}"
    refuses 64 "runs under" elect --value v "$NAME" -- leasefence run other "${inner[@]}"
    refuses 64 "runs under" run "$NAME" -- leasefence elect "$NAME" -- touch ran
    refuses 64 "runs under" shards --count 1 "$NAME" -- leasefence run "$NAME/0" -- touch ran
    refuses 75 "runs under" run "$NAME" -- leasefence run -w 1h "$NAME" -- touch ran
    local counted=(run --permits 2 "$NAME" --)
    refuses 64 "runs under" "${counted[@]}" leasefence "${counted[@]}" leasefence "${counted[@]}" touch ran
    refuses 64 "runs under" run "$NAME" -- leasefence "${counted[@]}" touch ran
    [[ ! -e ran ]]
    exits 0 leasefence run -s "$NAME" -- leasefence run -s "$NAME" -- true
}

test_an_environment_that_outlives_its_hold_waits_as_usual() {
    leasefence run "$NAME" -- bash -c 'export -p' >environment
    hold "$NAME"
    local holder=$!
    start bash -c '. ./environment; exec leasefence run "$NAME" -- true'
    wait_until has_keys "$NAME/" 2
    stop "$holder"
    ends_with 0 $!
}

test_the_options_of_flock_work() {
    hold -s /tmp
    exits 75 leasefence run -w .007 /tmp -c echo
    exits 0 leasefence run -s -w .007 /tmp -c echo
    for options in -xn -en '--exclusive --nb' '--timeout 0' '-w 1h --timeout=.1'; do
        # shellcheck disable=SC2086  # they are several words
        exits 1 leasefence run $options -E 1 /tmp -c echo
    done
    stop $!
    equal "$(leasefence run -x local-lock-file -- echo 'a b c')" 'a b c'
    equal "$(SHELL='' leasefence run "$NAME" -c 'echo $0 $LEASEFENCE_LOCK')" "/bin/sh $NAME"
    equal "$(SHELL=$BASH leasefence run --command 'echo $0' "$NAME")" "$BASH"
    refuses 64 "two commands" run "$NAME" -c true -- true
    refuses 64 "exclude each other" run -sx "$NAME" -- true
    refuses 64 'if "grep" starts a command' run "$NAME" grep -c whoami log
}

test_a_slip_does_not_lock_another_name_in_silence() {
    refuses 64 '"d" would be' run --once-per 1 d "$NAME" -- true
    refuses 64 '"min" would be' run --ttl 1 min "$NAME" -- true
    refuses 64 "remove the space" run --endpoints "$ENDPOINTS," "$ENDPOINTS" "$NAME" -- true
    exits 0 leasefence run -w 5 s -- true
    exits 0 leasefence run -E 5 s "$NAME" -- true
    exits 0 leasefence run "$NAME"$'\r' -- true
    has err "carriage return"
    printf '#!/bin/sh\r\n' >script && chmod +x script
    refuses 127 "its #! line" run "$NAME" -- ./script
}

test_leader_prints_the_token_and_json() {
    exits 1 leasefence leader --json job
    equal "$(<out)" '{"name":"job","state":"none"}'
    start leasefence elect --value 'a"b' job -- linger pids
    local candidate=$! link led
    wait_until test -s pids
    equal "$(leasefence leader --token job)" "$(token_of job)"
    led='{"name":"job","state":"leader","token":"'$(token_of job)'","value":"a\"b"}'
    equal "$(leasefence leader --json job)" "$led"

    link=$(proxy start "$ENDPOINTS")
    start leasefence leader --endpoints "$link" --ttl 2s --follow --json job >lines 2>err
    wait_until has_lines lines 1
    proxy black-hole "$link"
    wait_until has err unknown
    equal "$(head -2 lines)" "$led"$'\n''{"name":"job","state":"unknown"}'
    stop $!
    stop "$candidate"
}

test_elect_hands_over_at_its_hold_limit_and_stands_again() {
    start leasefence elect --max-hold 1s "$NAME" -- linger first 2>err
    wait_until test -s first
    exits 0 leasefence elect "$NAME" -- true
    wait_until has_lines first 2
    has err limit
    equal "$(cut -d' ' -f2 first | sort | uniq -d)" ''
    kill -TERM $!
    wait_until gone $!
}

use_cluster
run_tests
