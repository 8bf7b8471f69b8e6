#!/usr/bin/env bash
# --status-file, `probe` and NOTIFY_SOCKET.
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

live() {
    leasefence probe "$1" 2>/dev/null
}

leads() {
    leasefence probe --leading "$1" 2>/dev/null
}

test_a_standby_is_live_and_a_dead_leader_is_not() {
    exits 1 leasefence probe first
    start leasefence elect --status-file first "$NAME" -- linger pids
    local first=$!
    wait_until leads first
    has first "leasefence_token{lock=\"$NAME\"} $(token_of "$NAME")"
    start leasefence run --status-file second "$NAME" -- linger pids
    wait_until has second "leasefence_waiting{lock=\"$NAME\"} 1"
    live second
    refuses 1 "does not lead" probe --leading second

    kill -KILL $first
    ends_with 137 $first
    refuses 1 "has ended" probe first
    wait_until leads second
    wait_until has_lines pids 2
    stop $!
    exits 1 leasefence probe second
    has second "leasefence_up{lock=\"$NAME\"} 0"
    has second "leasefence_leading{lock=\"$NAME\"} 0"
    exits 0 leasefence run --status-file first "$NAME" -- leasefence probe first
    equal "$(echo first* second*)" "first second"
}

test_it_is_live_with_metrics_while_etcd_is_down() {
    cluster kill 0
    start leasefence elect --ttl 3s --status-file status "$NAME" -- linger pids 2>message
    wait_until live status
    has status "leasefence_losses_total{lock=\"$NAME\",reason=\"deadline\"} 0"
    wait_until has status "leasefence_etcd_lost{lock=\"$NAME\"} 1"
    cluster restart 0
    wait_until leads status
    wait_until has status "leasefence_etcd_lost{lock=\"$NAME\"} 0"
    cluster freeze 0
    wait_until not leads status
    live status
    cluster thaw 0
}

test_a_frozen_holder_neither_leads_nor_lives() {
    hold --ttl 2s --status-file status "$NAME" 2>message
    wait_until leads status
    kill -STOP $!
    wait_until has_keys "$NAME/" 0
    not leads status
    wait_until not live status
    refuses 1 frozen probe status
    kill -CONT $!
    ends_with 79 $!
}

# The writer of the status file complains to a pipe that is full, and hangs as on a dead disk.
test_a_stuck_writer_delays_no_renewal_and_no_kill() {
    mkdir directory
    mkfifo full
    exec 7<>full
    dd if=/dev/zero of=full bs=1 oflag=nonblock 2>/dev/null || true
    start leasefence run --ttl 3s --status-file directory/status "$NAME" -- linger pid 2>full
    wait_until test -s pid
    mv directory moved
    wait_until not live moved/status
    local command
    read -r command _ <pid
    not gone "$command"
    has_keys "$NAME/" 1
    cluster revoke "$(lease_of "$NAME")"
    wait_until gone "$command"
}

test_every_line_is_prometheus_text_whatever_the_name() {
    exits 0 leasefence run --status-file status $'a"b\\c\nd\xff' -- true
    local label='lock="a\\"b\\\\c\\\\x0ad\\\\xff"'
    not grep -Ev "^# |^leasefence_[a-z_]+\{$label(,reason=\"[a-z_]+\")?\} [0-9.]+$" status
    equal "$(grep -c '^leasefence_acquisitions_total.* 1$' status)" 1
    equal "$(stat -c %a status)" 644
}

test_a_path_that_is_taken_or_bad_is_refused() {
    echo precious >data
    refuses 64 "no status file" run --status-file data "$NAME" -- touch ran
    equal "$(<data)" precious
    refuses 1 "no status file" probe data
    mkfifo pipe
    refuses 64 "no status file" run --status-file pipe "$NAME" -- touch ran
    refuses 74 "No such file" elect --status-file missing/status "$NAME" -- touch ran
    hold --status-file status "$NAME"
    refuses 64 "another process" run --status-file status "$NAME/other" -- touch ran
    [[ ! -e ran ]]
    stop $!
}

test_systemd_hears_readiness_and_status() {
    local socket holder
    for socket in socket "@leasefence-test-$BASHPID"; do
        rm -f heard
        start "$TEST_BUILD_DIR/tests/cli/listen" "$socket" >heard
        wait_until has heard listening
        NOTIFY_SOCKET=$socket SYSTEMD_EXEC_PID=1 leasefence run other -- true
        hold "$NAME"
        holder=$!
        NOTIFY_SOCKET=$socket start leasefence elect "$NAME" -- linger pids
        wait_until has heard "STATUS=waiting for \"$NAME\""
        has heard READY=1
        wait_until has_keys "$NAME/" 2
        stop $holder
        wait_until has heard "STATUS=holding \"$NAME\", token $(token_of "$NAME")"
        not has heard other
        stop $!
    done
    NOTIFY_SOCKET=/nonexistent leasefence run "$NAME" -- true
}

# example_command KEY POD: the command after that key in the example, with the pod's own paths.
example_command() {
    sed -n "/$1/,\$s/^ *command: \[\(.*\)\]/\1/p" "$TEST_SOURCE_DIR/examples/deployment/kubernetes.yaml" |
        sed -n "1 { s/,//g; s|/run/leasefence/|$2.|; s|/usr/local/bin/scheduler|linger pids|; p }"
}

# shellcheck disable=SC2046  # the commands are lists of words
test_the_example_deployment_finishes_a_rolling_update() {
    start $(example_command containers: old)
    local old=$!
    wait_until test -s pids
    start $(example_command containers: new)
    wait_until $(example_command readinessProbe: new) 2>/dev/null
    exits 0 $(example_command livenessProbe: new)
    stop $old
    wait_until has_lines pids 2
    stop $!
}

use_cluster
run_tests
