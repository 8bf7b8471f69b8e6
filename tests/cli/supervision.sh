#!/usr/bin/env bash
# No process of the command outlives the lock, whatever befalls the wrapper.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

# Starts a tree that is hard to stop, and a successor that fails if any of it is still alive. Sets
# wrapper, supervisor and successor.
start_stubborn_and_successor() {
    start leasefence run "$@" "$NAME" -- stubborn pids 2>message
    wrapper=$!
    wait_until has_lines pids 4
    supervisor=$(grep -ls "^PPid:.$wrapper$" /proc/[0-9]*/status | cut -d/ -f3 || true)
    start leasefence run "$NAME" -- none-alive pids
    successor=$!
    wait_until has_keys "$NAME/" 2
}

# ancestor PID GENERATIONS
ancestor() {
    local pid=$1
    for _ in $(seq "$2"); do
        pid=$(field "$pid" PPid)
    done
    echo "$pid"
}

test_what_the_command_leaves_is_stopped_before_the_release() {
    start leasefence run --leftover-time 200ms --grace 300ms "$NAME" -- sh -c '
        stubborn pids &
        until [ -e go ]; do sleep 0.05; done; exit 7' 2>message
    local wrapper=$!
    wait_until has_lines pids 4
    start leasefence run "$NAME" -- none-alive pids
    wait_until has_keys "$NAME/" 2
    touch go
    ends_with 7 $wrapper
    ends_with 0 $!
    has message "did not finish within 0.2s, and were stopped"
}

test_output_that_a_leftover_still_writes_is_not_cut_off() {
    for subcommand in run elect; do
        exits 0 leasefence $subcommand "$NAME" -- bash -c '
            exec > >(tac >held; while [ -e /proc/$$ ]; do sleep 0.05; done; sleep 0.3
                leasefence put "done/$NAME" yes && cp held "$0")
            seq 3' $subcommand
        equal "$(xargs <$subcommand)" "3 2 1"
        [[ ! -s err ]]
    done
}

test_leftovers_do_not_delay_a_stop() {
    start leasefence run --leftover-time 5m "$NAME" -- sh -c 'echo $$ >top; linger pids & exit 3' 2>message
    wait_until test -s pids
    wait_until gone "$(<top)"
    kill -TERM $!
    ends_with 3 $!
    has message "within 1s"
    none-alive pids
    exits 137 timeout 30 leasefence run --leftover-time 5m "$NAME" -- sh -c 'sleep 300 & kill -KILL $$'
    exits 0 leasefence run --leftover-time 0 "$NAME" -- sh -c 'sleep 300 &'
    [[ ! -s err ]]
}

test_leftovers_that_the_end_of_the_hold_cuts_off_give_79() {
    refuses 79 "ended with status 0, and the processes that it left behind were stopped" \
        run --leftover-time 5m --max-hold 2s "$NAME" -- sh -c 'sleep 300 &'
}

test_leftovers_get_term_even_when_stopped() {
    leasefence run --ttl 5m --leftover-time 0 "$NAME" -- sh -c '
        setsid sh -c "trap \"sleep 0.01 && touch tidied; exit\" TERM; kill -STOP \$\$" &
        until grep -q "^State:.T" /proc/$!/status; do sleep 0.01; done'
    [[ -e tidied ]]
}

# The TTL is far above the test's patience, so only a revoke lets the successor in.
test_a_killed_wrapper_hands_over_at_once() {
    start_stubborn_and_successor --ttl 5m
    kill -KILL "$wrapper"
    ends_with 0 "$successor"
    wait_until gone "$supervisor"
}

test_killing_the_wrappers_whole_group_hands_over_at_once() {
    for subcommand in run elect; do
        start setsid leasefence $subcommand --ttl 5m "$NAME" -- stubborn $subcommand
        wait_until has_lines $subcommand 4
        kill -KILL -- "-$!"
        leasefence run -w 30s "$NAME" -- none-alive $subcommand
    done
}

test_a_killed_supervisor_leaves_nothing() {
    start_stubborn_and_successor --ttl 5m
    kill -KILL "$supervisor"
    ends_with 71 "$wrapper"
    ends_with 0 "$successor"
    has message supervisor
}

test_a_killed_supervisor_spares_the_wrappers_other_children() {
    start bash -c 'linger other & exec leasefence run "$NAME" -- linger pids' 2>message
    wait_until test -s pids -a -s other
    read -r command _ <pids
    read -r bystander _ <other
    kill -KILL "$(field "$command" PPid)"
    ends_with 71 $!
    none-alive pids
    not gone "$bystander"
    kill "$bystander"
}

test_the_command_dies_with_wrapper_and_supervisor() {
    start leasefence run "$NAME" -- linger pids
    wait_until test -s pids
    read -r command _ <pids
    kill_wrapper_and "$(field "$command" PPid)"
    wait_until gone "$command"
}

test_signals_to_the_wrapper_leave_no_process() {
    ulimit -c 0
    for signal in HUP INT QUIT TERM; do
        start leasefence run --grace 50ms "$NAME" -- sh -c 'stubborn "$0" & exec linger "$0"' "$signal"
        wait_until has_lines "$signal" 5
        kill "-$signal" $!
        leasefence run "$NAME" -- none-alive "$signal"
        ends_with $((128 + $(kill -l "$signal"))) $!
    done
}

test_a_stopped_wrapper_leaves_no_process() {
    start_stubborn_and_successor --ttl 3s
    kill -STOP "$wrapper"
    ends_with 0 "$successor"
    kill -CONT "$wrapper"
    ends_with 79 "$wrapper"
}

test_stopping_the_wrappers_whole_group_leaves_no_process() {
    start setsid leasefence run --ttl 3s "$NAME" -- stubborn pids 2>message
    wait_until has_lines pids 4
    kill -STOP -- "-$!"
    leasefence run "$NAME" -- none-alive pids
    is_stopped $!
    kill -CONT $!
    ends_with 79 $!
}

# Runs the script as cron or systemd would, beside a stopped process. The kernel hangs up on such a
# group when a member ends whose parent is in the same session but in another group.
is_not_hung_up_on() {
    exits 0 setsid --wait bash -ec '
        sleep 300 &
        bystander=$!
        trap "kill -KILL $bystander" EXIT
        kill -STOP $bystander
        wait_until is_stopped $bystander
        '"$1"'
        is_stopped $bystander' "${@:2}"
}
export -f ancestor field is_stopped wait_until

test_a_script_without_a_terminal_is_not_hung_up_on() {
    is_not_hung_up_on 'leasefence run "$NAME" -- true; leasefence elect "$NAME" -- true'
}

test_a_script_is_not_hung_up_on_whichever_process_is_killed() {
    for round in run.1 run.2 elect.1 elect.2 elect.3; do
        is_not_hung_up_on '
            leasefence "${0%.*}" "$NAME" -- linger "$0" &
            wait_until test -s "$0"
            read -r command _ <"$0"
            kill -KILL "$(ancestor "$command" "${0#*.}")"
            leasefence run "$NAME" -- none-alive "$0"' "$round"
    done
}

test_a_stopped_supervisor_is_woken_by_the_wrappers_death() {
    start_stubborn_and_successor --ttl 5m
    kill -STOP "$wrapper" "$supervisor"
    kill -KILL "$wrapper"
    ends_with 0 "$successor"
}

# start_stubborn SUBCOMMAND FILE: sets command to the pid of the command.
start_stubborn() {
    start leasefence "$1" --ttl 5m "$NAME" -- sh -c 'echo $$ >top; exec stubborn "$0"' "$2" 2>message
    wait_until has_lines "$2" 4
    command=$(<top)
}

test_elect_leaves_nothing_whichever_process_is_killed() {
    local victim
    for generations in 1 2 3; do
        start_stubborn elect pids$generations
        victim=$(ancestor "$command" $generations)
        kill -KILL "$victim"
        timeout 30 leasefence elect "$NAME" -- none-alive pids$generations
        ends_with $((victim == $! ? 137 : 71)) $!
    done
}

test_a_supervisor_killed_under_a_stopped_wrapper_leaves_nothing() {
    for round in run.1 elect.1 elect.2; do
        start_stubborn "${round%.*}" $round
        kill -STOP $!
        wait_until is_stopped $!
        kill -KILL "$(ancestor "$command" "${round#*.}")"
        leasefence run -w 30s "$NAME" -- none-alive $round
        ends_with 71 $!
    done
}

test_elect_leaves_nothing_when_two_of_its_processes_are_killed() {
    for generations in 1 2; do
        start_stubborn elect pids$generations
        kill_wrapper_and "$(ancestor "$command" $generations)"
        leasefence run -w 30s "$NAME" -- none-alive pids$generations
    done
    start_stubborn elect both
    kill -KILL "$(ancestor "$command" 1)" "$(ancestor "$command" 2)"
    leasefence run -w 30s "$NAME" -- none-alive both
}

test_a_tree_that_keeps_forking_is_caught() {
    # Each generation moves to a new session and leaves at once. All of them share descriptor 7.
    export HOP='[ -e "$0" ] && { setsid sh -c "$HOP" "$0" & echo >>hops; }'
    touch alive
    start leasefence run --ttl 5m "$NAME" -- sh -c 'exec 7>>tree; flock 7; trap "" TERM
        for _ in 1 2 3; do sh -c "$HOP" "$PWD/alive"; done; exec linger pids'
    wait_until has_lines hops 50
    not flock -n tree true
    kill -KILL $!
    leasefence run -w 30s "$NAME" -- flock -n tree true
}

use_cluster
run_tests
