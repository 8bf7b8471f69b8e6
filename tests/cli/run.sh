#!/usr/bin/env bash
# What `run` passes to its command and back, and how it waits for the lock.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

test_exit_status_is_the_commands() {
    exits 0 leasefence run "$NAME" -- true
    [[ ! -s out && ! -s err ]]
    exits 42 leasefence run "$NAME" -- sh -c 'exit 42'
    exits 137 leasefence run "$NAME" -- sh -c 'kill -KILL $$'
    refuses 127 no-such-program run "$NAME" -- no-such-program
    touch plain
    refuses 126 plain run "$NAME" -- ./plain
    PATH=$PWD:$PATH refuses 126 plain run "$NAME" -- plain
    has_keys "$NAME/" 0
}

test_the_command_is_never_given_to_a_shell() {
    exits 127 leasefence run "$NAME" -- 'touch ran'
    echo 'touch ran' >script
    chmod +x script
    refuses 126 '#!' run "$NAME" -- ./script
    [[ ! -e ran ]]
    equal "$(leasefence run "$NAME" -- printf '[%s]' '$HOME' '*' '' --ttl --)" '[$HOME][*][][--ttl][--]'
}

test_streams_and_descriptors_pass_through() {
    equal "$(echo text | leasefence run "$NAME" -- cat)" text
    local list='cd /proc/$$/fd; for fd in $(seq 0 40); do [ ! -e $fd ] || echo $fd >&7; done'
    bash -c "$list" 7>direct <&- >&- 2>&-
    leasefence run "$NAME" -- bash -c "$list" 7>wrapped <&- >&- 2>&-
    has direct 7
    equal "$(<wrapped)" "$(<direct)"
}

test_ignored_and_blocked_signals_are_inherited() {
    local inherit=(env --ignore-signal='CHLD,HUP,INT,PIPE' --block-signal='USR1,USR2')
    local show=(grep '^Sig\(Ign\|Blk\)' /proc/self/status)
    equal "$("${inherit[@]}" leasefence run "$NAME" -- "${show[@]}")" "$("${inherit[@]}" "${show[@]}")"
    equal "$(leasefence run "$NAME" -- "${show[@]}")" "$("${show[@]}")"
    exits 42 "${inherit[@]}" leasefence run "$NAME" -- sh -c 'exit 42'
}

test_the_environment_has_the_token_and_settings() {
    LEASEFENCE_TOKEN=1 LEASEFENCE_LOCK=old LEASEFENCE_TTL=20s \
        leasefence --ttl=7s run --label 'a b' "$NAME" "$NAME" -- env >first
    grep -qx "LEASEFENCE_LOCK=$NAME" first
    grep -qx LEASEFENCE_TTL=7s first
    grep -qx 'LEASEFENCE_LABEL=a b' first
    equal "$(grep -c ^LEASEFENCE_TOKEN= first)" 1
    LEASEFENCE_LOCK=old leasefence run "$NAME" other -- env >several
    not grep -q ^LEASEFENCE_LOCK= several
    equal "$(LEASEFENCE_TOKEN=1 leasefence run --shared "$NAME" -- printenv LEASEFENCE_TOKEN)" 0
    hold "$NAME"
    equal "$(cut -d' ' -f2 held.*)" "$(token_of "$NAME")"
    stop $!
}

test_a_held_lock_refuses_those_who_will_not_wait() {
    hold "$NAME"
    refuses 75 "$NAME" run -n "$NAME" -- touch ran
    refuses 75 "$NAME" run -w 200ms "$NAME" -- touch ran
    exits 75 leasefence run -w0 "$NAME" -- touch ran
    exits 9 leasefence run -nE 9 "$NAME" -- touch ran
    exits 0 leasefence run "$NAME" -n -E 0 -- touch ran
    [[ ! -e ran && ! -s err ]]
    has_keys "$NAME/" 1
    stop $!
    exits 75 leasefence run -n -E 9 "$NAME" -- sh -c 'exit 75'
}

test_waiters_run_in_order_of_arrival() {
    hold "$NAME"
    local holder=$! waiters=()
    for place in 1 2 3; do
        start leasefence run -w 1m "$NAME" -- sh -c "echo $place >>order"
        waiters+=($!)
        wait_until has_keys "$NAME/" $((place + 1))
    done
    stop $holder
    for waiter in "${waiters[@]}"; do
        ends_with 0 "$waiter"
    done
    equal "$(xargs <order)" "1 2 3"
}

test_a_signal_ends_a_wait_and_leaves_no_key() {
    hold "$NAME"
    local holder=$!
    for signal in HUP INT QUIT TERM KILL; do
        start leasefence run --ttl 5m "$NAME" -- touch ran
        wait_until has_keys "$NAME/" 2
        # By the time of a listing of its own, the wrapper has heard of its place too.
        leasefence status "$NAME" >/dev/null
        kill "-$signal" $!
        ends_with $((128 + $(kill -l "$signal"))) $!
        wait_until has_keys "$NAME/" 1
    done
    [[ ! -e ran ]]
    start nohup leasefence run "$NAME" -- touch ran >/dev/null
    wait_until has_keys "$NAME/" 2
    kill -HUP $!
    kill -WINCH $!
    stop $holder
    ends_with 0 $!
    [[ -e ran ]]
}

test_signals_reach_the_command_once() {
    start leasefence run "$NAME" -- bash -c '
        for name in HUP INT QUIT USR1 USR2; do trap "echo $name >>got" $name; done
        trap "exit 3" TERM; touch ready; while :; do sleep 0.05; done'
    wait_until test -e ready
    for signal in HUP INT QUIT USR1 USR2; do
        kill "-$signal" $!
        wait_until has got "$signal"
    done
    kill -TERM $!
    ends_with 3 $!
    equal "$(xargs <got)" "HUP INT QUIT USR1 USR2"
}

test_shared_holders_exclude_only_a_writer() {
    hold --shared "$NAME"
    exits 0 leasefence run -n --shared "$NAME" -- true
    exits 75 leasefence run -n "$NAME" -- true
    refuses 79 shared run --shared "$NAME" -- leasefence file claim data
    stop $!
}

test_permits_bound_the_holders() {
    hold --permits 2 "$NAME"
    local first=$!
    refuses 64 permits run --permits 3 "$NAME" -- true
    hold --permits 2 "$NAME"
    exits 75 leasefence run -n --permits 2 "$NAME" -- true
    stop $first
    exits 0 leasefence run -n --permits 2 "$NAME" -- true
    stop $!
}

test_several_names_are_taken_together_or_not_at_all() {
    hold "$NAME-a" "$NAME-b"
    equal "$(token_of "$NAME-a")" "$(token_of "$NAME-b")"
    exits 75 leasefence run -n "$NAME-c" "$NAME-b" -- true
    has_keys "$NAME-c/" 0
    stop $!
}

test_bad_names_are_refused() {
    refuses 64 empty run '' -- true
    refuses 64 1024 run "$(printf '%01025d' 0)" -- true
    refuses 64 32 run "$NAME"-{1..33} -- true
    exits 0 leasefence run "$(printf '%01024d' 0)" -- true
}

test_put_writes_only_under_the_holders_token() {
    leasefence run "$NAME" -- sh -c 'echo $LEASEFENCE_TOKEN >token; leasefence put -- balance -5'
    equal "$(cluster get balance)" -5
    refuses 79 "$NAME" put --lock "$NAME" --token "$(<token)" balance stale
    refuses 64 "$NAME/" run "$NAME" -- leasefence put "$NAME/key" value
    equal "$(cluster get balance)" -5
}

test_put_refuses_a_key_in_the_queue_of_any_lock_that_it_runs_under() {
    local odd=$'b, \n/c'
    refuses 64 "directly under" run a "$odd" -- leasefence put --lock a "$odd/x" 1
    refuses 64 '"outer/"' elect outer -- leasefence run -s middle -- leasefence run a -- leasefence put outer/x 1
    refuses 64 '"middle/"' run outer -- leasefence run -s middle -- leasefence run a -- leasefence put middle/ 1
    has_keys "$odd/" 0
    has_keys outer/ 0
    has_keys middle/ 0
    leasefence run a outer -- sh -ec 'for key in outer outer/state/x outermost/x; do leasefence put --lock a $key 1; done'
    has_keys outer 3
}

test_put_tells_when_the_outcome_is_unknown() {
    local link
    link=$(proxy start "$ENDPOINTS")
    proxy trap "$link" cut-reply txn
    exits 76 leasefence run "$NAME" -- leasefence put --endpoints "$link" doubtful value
    wait_until has_keys doubtful 1
}

test_verbose_prints_the_log() {
    exits 0 leasefence run --verbose --label nightly "$NAME" -- printenv LEASEFENCE_TOKEN
    grep -q "lock=$NAME token=$(<out) holder=.*nightly" err
}

use_cluster
run_tests
