#!/usr/bin/env bash
# The command on an etcd that is late, slow, busy or gone.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

test_waits_cover_an_etcd_that_starts_later() {
    export LEASEFENCE_CONNECT_TIMEOUT=300ms
    local jobs=() job
    cluster kill 0
    start leasefence run -w 1m "$NAME.timed" -- true
    jobs+=($!)
    start leasefence run "$NAME.endless" -- true 2>message
    jobs+=($!)
    start leasefence elect "$NAME.elect" -- true
    jobs+=($!)
    start leasefence leader --follow "$NAME" >leaders
    exits 69 leasefence run -w 1s "$NAME" -- true
    wait_until has message "still waiting for etcd"
    cluster restart 0
    for job in "${jobs[@]}"; do
        ends_with 0 "$job"
    done
    wait_until has_lines leaders 1
    stop $!
}

test_the_shortest_wait_takes_a_free_lock() {
    for _ in 1 2 3; do
        exits 0 leasefence run -w .001 "$NAME" -- true
    done
}

test_an_outage_is_not_contention() {
    local link holder
    link=$(proxy start "$ENDPOINTS")
    hold "$NAME"
    holder=$!
    start leasefence run --endpoints "$link" -w 4 -E 0 "$NAME" -- true 2>message
    wait_until has_keys "$NAME/" 2
    proxy cut "$link"
    ends_with 69 $!
    has message "${link#*://}"
    refuses 69 "${link#*://}" run --endpoints "$link" --connect-timeout 300ms -n -E 0 "$NAME" -- true
    stop "$holder"
}

test_two_clusters_are_refused() {
    # A harness runs one cluster at a time.
    bash -ec '. "$TEST_SOURCE_DIR/tests/cli/common.sh"; cluster_start
        export LEASEFENCE_ENDPOINTS=$0,$ENDPOINTS
        refuses 78 cluster run job -- true
        refuses 78 cluster run --permits 2 job -- true
        refuses 78 cluster elect job -- true
        refuses 78 cluster leader --follow job
        refuses 78 cluster status; exit' "$ENDPOINTS"
}

test_a_local_shortage_is_not_blamed_on_etcd() {
    local limit status=71
    for ((limit = 9; status == 71; limit++)); do
        status=0
        prlimit --nofile=$limit leasefence run "$NAME" -- true 2>err || status=$?
    done
    ((status == 0 && limit > 10)) || die "exit $status below $limit descriptors: $(<err)"
}

test_a_socket_is_an_endpoint() {
    # etcd wants the socket's name to look like host:port, and makes it in its own directory.
    start "${ETCD:-etcd}" --data-dir data --listen-client-urls unix://etcd:1 \
        --advertise-client-urls unix://etcd:1 --listen-peer-urls unix://peer:1 \
        --initial-advertise-peer-urls unix://peer:1 --initial-cluster default=unix://peer:1 \
        --heartbeat-interval 10 --election-timeout 100 2>log
    exits 0 leasefence run --endpoints unix://etcd:1 -w 30 "$NAME" -- true
    exits 0 leasefence doctor --endpoints "unix://$PWD/etcd:1"
}

# with_slow_disk DELAY COMMAND...: each of etcd's syncs takes that long while the command runs.
with_slow_disk() {
    command -v strace >/dev/null || skip strace
    start strace -f -o /dev/null -e trace=fdatasync -e "inject=fdatasync:delay_enter=$1" \
        -p "$(cluster pid 0)" 2>log
    wait_until test -s log
    has log attached || skip "the right to trace etcd"
    "${@:2}"
    kill -TERM $!
    wait $! || true
}

test_a_slow_disk_is_waited_for() {
    with_slow_disk 2200ms exits 0 leasefence run --ttl 60 -w 30 "$NAME" -- true
    has_keys "$NAME/" 0
}

test_doctor_recognises_a_slow_disk() {
    with_slow_disk 600ms exits 0 leasefence doctor --connect-timeout 1m
    has out "writes are slow"
}

test_commands_whose_logins_are_slow_log_in_once_each() {
    local jobs=() job count=8 before link
    use_cluster --auth simple
    cluster add-user app secret app/
    before=$(logins)
    link=$(proxy start "$ENDPOINTS")
    proxy delay "$link" replies 2200
    for ((job = 0; job < count; job++)); do
        start leasefence run --endpoints "$link" --ttl 1m --user app:secret "app/$job" -- true 2>>messages
        jobs+=($!)
    done
    wait_until has_lines messages "$count"
    proxy heal "$link"
    for job in "${jobs[@]}"; do
        ends_with 0 "$job"
    done
    equal $(($(logins) - before)) "$count"
}

logins() {
    curl -sS "$ENDPOINTS/metrics" | sed -n 's/^grpc_server_started_total{grpc_method="Authenticate".* //p'
}

use_cluster
run_tests
