#!/usr/bin/env bash
# Failover after a crash, with --lease-file and reap. The TTL is too long to play a part.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

export LEASEFENCE_TTL=1h

# start_holder SUBCOMMAND: sets wrapper, and supervisors to those between it and the command.
start_holder() {
    start leasefence "$1" --lease-file lease "$NAME" -- linger pids
    wrapper=$!
    wait_until has_lines pids 1
    supervisors=()
    local pid
    read -r pid _ <pids
    while pid=$(field "$pid" PPid) && ((pid != wrapper)); do
        supervisors+=("$pid")
    done
}

test_a_watcher_reaps_a_holder_that_was_killed_whole() {
    for subcommand in run elect; do
        rm -f pids
        start_holder $subcommand
        start leasefence reap --wait lease
        local watcher=$!
        start leasefence run "$NAME" -- true
        wait_until has_keys "$NAME/" 2
        kill -STOP $wrapper "${supervisors[@]}"
        refuses 75 "is alive" reap lease
        has_keys "$NAME/" 2
        kill -KILL $wrapper "${supervisors[@]}"
        ends_with 0 $watcher
        ends_with 0 $!
    done
}

test_the_supervisor_keeps_the_file_locked_until_it_has_tidied_up() {
    start_holder run
    # The supervisor is woken at the wrapper's death, so it is held up in its own revoke instead.
    cluster freeze 0
    kill -KILL $wrapper
    ends_with 137 $wrapper
    local status=0
    leasefence reap --connect-timeout 100ms lease 2>err || status=$?
    cluster thaw 0
    equal $status 75
    exits 0 leasefence reap --wait lease
    none-alive pids
    has_keys "$NAME/" 0
}

test_the_file_is_for_one_holder_and_not_for_its_command() {
    export LEASEFENCE_LEASE_FILE=$PWD/lease
    exits 0 leasefence run "$NAME" -- sh -c '
        [ -z "${LEASEFENCE_LEASE_FILE-}" ] && leasefence run "$NAME.inner" -- true'
    hold "$NAME"
    exits 0 leasefence status "$NAME"
    refuses 75 "in use" run "$NAME.other" -- true
    stop $!
    exits 0 leasefence reap lease
}

test_a_file_that_proves_nothing_is_named() {
    refuses 0 "missing does not exist" reap missing
    refuses 1 "missing does not exist" reap --wait missing
    hold --lease-file lease "$NAME"
    cp lease copy
    refuses 78 "copy is a copy" reap copy
    head -c 40 lease >short
    refuses 74 "short is damaged" reap short
    has_keys "$NAME/" 1
    stop $!
}

use_cluster
run_tests
