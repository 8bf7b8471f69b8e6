#!/usr/bin/env bash
# run --once-per, and once. tests/client/once.c has the arithmetic of ticks and clocks.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

test_a_short_job_runs_on_one_of_three_hosts() {
    for _ in 1 2 3; do
        exits 0 leasefence run -n -E 0 --once-per 1d "$NAME" -c 'echo >>runs'
        [[ ! -s err ]]
    done
    equal "$(wc -l <runs)" 1
    refuses 75 "$HOSTNAME started it" run --once-per 1d "$NAME" -c 'echo >>runs'
    exits 0 leasefence once --clear "$NAME"
    refuses 1 "no run" once "$NAME"
    exits 0 leasefence run --once-per 1d "$NAME" -c 'echo >>runs'
    equal "$(wc -l <runs)" 2
}

test_a_failed_job_has_spent_its_tick() {
    exits 3 leasefence run --once-per 1d "$NAME" -c 'echo $LEASEFENCE_TOKEN >token; exit 3'
    exits 75 leasefence run --once-per 1d "$NAME" -- true
    [[ $(leasefence once "$NAME") == "started 2"*"Z on $HOSTNAME with token $(<token), ended with status 3" ]]
    [[ $(leasefence once --json "$NAME") == *'"state":"ended","status":3}' ]]
}

test_a_running_job_is_told_from_one_that_was_cut_off() {
    hold --once-per 1d "$NAME"
    [[ $(leasefence once "$NAME") == *running ]]
    refuses 75 "is held" once --clear "$NAME"
    kill -KILL $!
    wait_until has_keys "$NAME/" 0
    [[ $(leasefence once "$NAME") == *interrupted ]]
    exits 75 leasefence run --once-per 1d "$NAME" -- true
}

test_a_job_of_three_periods_gets_no_second_copy() {
    hold --once-per 200ms "$NAME"
    for _ in 1 2 3; do
        sleep 0.2
        exits 75 leasefence run -n --once-per 200ms "$NAME" -- touch ran
    done
    [[ ! -e ran ]]
    stop $!
    [[ $(leasefence once "$NAME") == *"status 143" ]]
}

# Both are stopped before they can start, and wake together, so their ticks are close.
test_a_host_that_waits_for_a_period_still_stands_for_its_own_tick() {
    local hosts=() host statuses=0
    for _ in 1 2; do
        start sh -c 'kill -STOP $$; exec leasefence run --once-per 4s "$NAME" -c "echo >>runs; sleep 3"'
        hosts+=($!)
        wait_until is_stopped $!
    done
    kill -CONT "${hosts[@]}"
    for host in "${hosts[@]}"; do
        wait "$host" || statuses=$((statuses + $?))
    done
    equal "$statuses $(wc -l <runs)" "75 1"
}

test_an_outage_after_the_job_leaves_its_status_alone() {
    local link
    link=$(proxy start "$ENDPOINTS")
    start leasefence run --endpoints "$link" --ttl 4s --once-per 1d "$NAME" \
        -c 'touch started; until [ -e finish ]; do sleep 0.05; done; exit 3' 2>err
    wait_until test -e started
    proxy black-hole "$link"
    touch finish
    ends_with 3 $!
    has err "may not be recorded"
}

test_the_record_blocks_no_lock() {
    exits 0 leasefence run --once-per 1d "$NAME/backup" -- true
    exits 0 leasefence run -n --once-per 1d "$NAME" -- true
    has_keys "$NAME/" 0
}

test_mistakes_are_named() {
    refuses 64 "above 0" run --once-per 0 "$NAME" -- true
    refuses 64 daily run --once-per daily "$NAME" -- true
    refuses 64 exclusive run -s --once-per 1d "$NAME" -- true
    cluster put ".leasefence/once/$NAME" text >revision
    refuses 74 "once --clear" run -E 0 --once-per 1d "$NAME" -- true
}

test_a_restart_of_etcd_neither_repeats_nor_silences_the_job() {
    exits 0 leasefence run --once-per 1d "$NAME" -- true
    cluster kill 0
    cluster restart 0
    refuses 75 "has had its run" run --once-per 1d "$NAME" -- true
    exits 0 leasefence run --once-per 1ms "$NAME" -- true
}

use_cluster
run_tests
