#!/usr/bin/env bash
# `advance`, on a cluster with auth.
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

test_advance_passes_the_revision_and_leaves_no_key() {
    local past=$(($(cluster revision) + 2000))
    exits 0 leasefence advance --past $past --user root --password-file <(echo "$ROOT_PASSWORD")
    equal "$(<out)" "$(cluster revision)"
    (($(<out) > past && $(<out) < past + 100))
    has_keys .leasefence/ 0

    past=$(<out)
    equal "$(leasefence advance --past 5 --user "root:$ROOT_PASSWORD")" "$past"
    (($(leasefence advance --past "$past" --user "root:$ROOT_PASSWORD") > past))
    leasefence doctor --user "root:$ROOT_PASSWORD" >out
    grep -Eq "^  revision +$(cluster revision)$" out
}

test_a_user_of_one_prefix_can_advance() {
    cluster add-user billing secret locks/billing/
    local past=$(($(cluster revision) + 10))
    refuses 77 --prefix advance --past $past --user billing:secret
    exits 0 leasefence advance --past $past --user billing:secret --prefix locks/billing/
    (($(cluster revision) > past))
    has_keys locks/ 0
}

test_a_signal_ends_it_and_leaves_no_key() {
    start leasefence advance --past $(($(cluster revision) + 900000)) --user "root:$ROOT_PASSWORD"
    wait_until has_keys .leasefence/ 1
    kill -TERM $!
    ends_with 143 $!
    has_keys .leasefence/ 0
}

test_a_gap_that_would_fill_the_database_is_refused() {
    local before
    before=$(cluster revision)
    refuses 64 --bump-revision advance --past 9223372036854775807 --user "root:$ROOT_PASSWORD"
    refuses 64 "--past is missing" advance
    refuses 64 "whole number" advance --past 1e6
    equal "$(cluster revision)" "$before"
}

use_cluster --auth simple
run_tests
