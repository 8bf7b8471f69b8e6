#!/usr/bin/env bash
# What `run` does when the lock is lost, or only seems about to be.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

test_a_cut_link_stops_the_tree_before_a_rival_starts() {
    local link
    link=$(proxy start "$ENDPOINTS")
    start leasefence run --endpoints "$link" --ttl 3s --grace 800ms --connect-timeout 2s "$NAME" -- \
        sh -c 'trap "touch warned" TERM; stubborn pids & while :; do wait; done' 2>message
    local wrapper=$!
    wait_until has_lines pids 4
    proxy black-hole "$link"
    leasefence run "$NAME" -- none-alive pids
    ends_with 79 $wrapper
    [[ -e warned ]]
    has message "$NAME"
}

# The grace is far above the test's patience.
test_other_losses_stop_the_tree_at_once() {
    for cause in break revoke; do
        start leasefence run --ttl 10m --grace 3m "$NAME" -- stubborn "$cause" 2>"$cause.message"
        wait_until has_lines "$cause" 4
        if [[ $cause == break ]]; then
            leasefence break --token "$(token_of "$NAME")" "$NAME"
        else
            cluster revoke "$(lease_of "$NAME")"
        fi
        ends_with 79 $!
        none-alive "$cause"
    done
    has break.message deleted
    has revoke.message lease
}

test_the_successor_of_a_broken_holder_starts_after_its_tree_is_dead() {
    start leasefence run --ttl 10m "$NAME" -- stubborn pids 2>message
    local holder=$!
    wait_until has_lines pids 4
    start leasefence run "$NAME" -- none-alive pids
    wait_until has_keys "$NAME/" 2
    leasefence break --token "$(token_of "$NAME")" "$NAME"
    ends_with 0 $!
    ends_with 79 $holder
    has message "on purpose"
}

test_a_loss_in_the_last_moment_still_gives_79() {
    refuses 79 "$NAME" run "$NAME" -- sh -c 'exec leasefence break --now --token $LEASEFENCE_TOKEN "$NAME"'
}

test_a_command_that_ended_unseen_is_not_reported_as_stopped() {
    start leasefence run "$NAME" -- sh -c 'echo $$ >pid; until [ -e go ]; do sleep 0.05; done; exit 4' 2>message
    wait_until test -s pid
    kill -STOP "$(field "$(<pid)" PPid)"
    touch go
    wait_until gone "$(<pid)"
    cluster revoke "$(lease_of "$NAME")"
    ends_with 79 $!
    has message "the command ended with status 4"
}

test_a_stopped_supervisor_is_woken_for_a_loss() {
    start leasefence run "$NAME" -- linger pids 2>message
    wait_until test -s pids
    read -r command token <pids
    kill -STOP "$(field "$command" PPid)"
    leasefence break --token "$token" "$NAME"
    ends_with 79 $!
    none-alive pids
}

test_the_lock_is_renewed_while_the_command_winds_down() {
    start leasefence run --ttl 3s --leftover-time 0 "$NAME" -- sh -c \
        'trap "sleep 4; touch finished; exit 0" TERM; linger pids & wait'
    wait_until test -s pids
    kill -TERM $!
    leasefence run "$NAME" -- test -e finished
    ends_with 0 $!
}

test_the_tree_is_gone_before_the_hold_limit() {
    start leasefence run --ttl 5m --max-hold 2s "$NAME" -- stubborn pids 2>message
    wait_until has_lines pids 4
    leasefence run "$NAME" -- none-alive pids
    ends_with 79 $!
    has message limit
    exits 0 leasefence run --max-hold 1m "$NAME" -- true
}

test_an_outage_after_the_work_keeps_the_commands_status() {
    local link
    link=$(proxy start "$ENDPOINTS")
    start leasefence run --endpoints "$link" --ttl 5m --connect-timeout 2s "$NAME" -- \
        sh -c 'touch ready; until [ -e go ]; do sleep 0.05; done; exit 4' 2>message
    wait_until test -e ready
    proxy cut "$link"
    touch go
    ends_with 4 $!
    has message expires
}

test_an_outage_during_a_wait_is_not_taken_for_a_holder() {
    local link
    link=$(proxy start "$ENDPOINTS")
    hold "$NAME"
    local holder=$!
    start leasefence run --endpoints "$link" --connect-timeout 1s -w 3s -E 0 "$NAME" -- true 2>message
    wait_until has_keys "$NAME/" 2
    proxy cut "$link"
    ends_with 69 $!
    has message "${link#*://}"
    stop $holder
}

test_elect_stands_again_after_a_cut_link() {
    local link
    link=$(proxy start "$ENDPOINTS")
    start leasefence elect --endpoints "$link" --ttl 3s "$NAME" -- linger terms 2>message
    wait_until has_lines terms 1
    proxy cut "$link"
    wait_until none-alive terms 2>/dev/null
    proxy heal "$link"
    wait_until has_lines terms 2
    (($(sed -n '2s/.* //p' terms) > $(sed -n '1s/.* //p' terms)))
    stop $!
}

# Last, since it replaces the cluster.
test_losing_etcds_leader_does_not_stop_the_command() {
    use_cluster --members 3
    hold --ttl 6s "$NAME"
    cluster freeze "$(cluster leader)"
    # Longer than the TTL: a wait that runs out shows that the lock was held throughout.
    exits 75 leasefence run --connect-timeout 20s -w 6s "$NAME" -- true
    stop $!
}

# This replaces the cluster of the tests above, so it comes last.
test_a_loss_for_want_of_a_permission_names_it() {
    cluster_start --auth simple
    cluster add-user app secret "$NAME/"
    LEASEFENCE_USER=app:secret start leasefence run --endpoints "$ENDPOINTS" --ttl 3s "$NAME" -- \
        sh -c 'touch running; exec sleep 60' 2>message
    wait_until test -e running
    "${ETCDCTL[@]}" role revoke-permission app --prefix "$NAME/"
    ends_with 79 $!
    has message "needs readwrite permission"
}

use_cluster
run_tests
