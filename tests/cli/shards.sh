#!/usr/bin/env bash
# `shards`, and a short run of it under faults.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

# member LABEL [OPTION...]: of four shards. Each command notes itself in LABEL.SHARD, and in LABEL.
member() {
    start leasefence shards --count 4 --label "$@" "$NAME" -- sh -c \
        'echo "$LEASEFENCE_LOCK $LEASEFENCE_TOKEN" >"$0.$LEASEFENCE_SHARD"; exec linger "$0"' "$1"
}

# runs LABEL COUNT: so many of that member's commands are alive.
runs() {
    local pid alive=0
    [[ -e $1 ]] || return 1
    while read -r pid _; do
        gone "$pid" || alive=$((alive + 1))
    done <"$1"
    ((alive == $2))
}

test_members_share_the_commands_and_status_shows_it() {
    member alice --status-file health
    local alice=$!
    wait_until runs alice 4
    wait_until leasefence probe --leading health
    member bob
    local bob=$!
    wait_until runs bob 2
    runs alice 2
    equal "$(<bob.3)" "$NAME/3 $(token_of "$NAME/3")"
    exits 0 leasefence status "$NAME/"
    grep -q "^$NAME/0 .*alice" out
    grep -q "^$NAME/3 .*bob" out
    refuses 78 "counts 5 shards, but the group has 4" shards --count 5 "$NAME" -- true

    stop $alice
    runs alice 0
    wait_until runs bob 4
    stop $bob
    has_keys "$NAME/" 0
}

test_a_command_that_exits_ends_the_member() {
    exits 7 leasefence shards --count 3 "$NAME" -- sh -c '
        [ "$LEASEFENCE_SHARD" = 1 ] || exec linger others
        until [ "$(cat others 2>/dev/null | wc -l)" = 2 ]; do sleep 0.05; done
        exit 7'
    has err "\"$NAME/1\" ended with status 7"
    runs others 0
    has_keys "$NAME/" 0
    exits 127 leasefence shards --count 2 "$NAME" -- no-such-program
    refuses 64 "--count" shards "$NAME" -- true
    refuses 64 "4096" shards --count 4097 "$NAME" -- true
}

test_a_blocked_standard_error_does_not_stop_the_member() {
    mkfifo full
    exec 7<>full
    dd if=/dev/zero of=full bs=4096 oflag=nonblock 2>/dev/null || true
    member alice 2>full
    local alice=$!
    wait_until runs alice 4
    exits 0 leasefence break --now --token "$(token_of "$NAME/2")" "$NAME/2"
    wait_until has_lines alice 5
    wait_until runs alice 4
    stop $alice
}

test_a_moving_shard_waits_for_its_command_to_drain() {
    start leasefence shards --count 4 --drain-time 10m "$NAME" -- sh -c '
        trap "echo >>draining; until [ -e go ]; do sleep 0.05; done
              leasefence put last.$LEASEFENCE_SHARD yes; exit" TERM
        linger first & wait'
    local first=$!
    wait_until runs first 4
    member second
    wait_until has_lines draining 2
    [[ ! -e second ]]
    touch go
    wait_until runs second 2
    equal "$(cluster get last.3)" yes
    stop $!
    stop $first
}

test_a_broken_shard_starts_afresh() {
    member only 2>message
    wait_until runs only 4
    leasefence break --token "$(token_of "$NAME/2")" "$NAME/2"
    wait_until has_lines only 5
    runs only 4
    has message "lost shard \"$NAME/2\""
    equal "$(<only.2)" "$NAME/2 $(token_of "$NAME/2")"
    stop $!
}

test_no_command_outlives_a_killed_wrapper_or_deputy() {
    member wrapper --ttl 10m
    wait_until runs wrapper 4
    kill -KILL $!
    wait_until has_keys "$NAME/" 0
    runs wrapper 0

    member deputy --ttl 10m
    wait_until runs deputy 4
    kill -KILL "$(field "$(sed -n '1s/ .*//p' deputy)" PPid)"
    ends_with 71 $!
    runs deputy 0
    has_keys "$NAME/" 0
}

# Its commands only pass on their tokens. The writers run outside the supervised tree, so that
# nothing but the guard stops a stale one.
granting_member() {
    start leasefence shards --count 2 --ttl 4s "$NAME" -- sh -c \
        'echo "$LEASEFENCE_SHARD $LEASEFENCE_TOKEN" >>grants; exec sleep 300' 2>>messages
}

# Adds lines to the shard's guarded file, and notes those that were acknowledged.
append_until_refused() {
    local shard=$1 token=$2 count=0 status=0
    while ((status == 0)) && [[ ! -e enough ]]; do
        count=$((count + 1))
        leasefence file write --lock "$NAME/$shard" --token "$token" "data.$shard" -- \
            sh -c 'cat "$0" && echo "$1"' "data.$shard" "$token $count" 2>/dev/null || status=$?
        ((status != 0)) || echo "$token $count" >>"acknowledged.$shard"
        touch "tried.$shard.$token"
        sleep 0.1
    done
    echo "$status" >>endings
}

# Starts a writer for each new grant, of which there are at least so many.
follow_grants() {
    local shard token
    wait_until has_lines grants $((followed + $1))
    while read -r shard token; do
        followed=$((followed + 1))
        append_until_refused "$shard" "$token" &
        wait_until test -e "tried.$shard.$token"
    done < <(tail -n +$((followed + 1)) grants)
}

test_nothing_acknowledged_is_lost_under_faults() {
    local followed=0 first second third shard
    touch data.0 data.1
    granting_member
    first=$!
    follow_grants 2
    granting_member
    second=$!
    follow_grants 1
    kill -STOP $first
    follow_grants 1
    kill -CONT $first
    follow_grants 1
    granting_member
    third=$!
    wait_until has_keys "$NAME/members/" 3
    kill -KILL $second
    follow_grants 1
    cluster revoke "$(lease_of "$NAME/0")" >/dev/null
    follow_grants 1

    wait_until has_lines endings $((followed - 2))
    equal "$(sort -u endings)" 79
    touch enough
    wait_until has_lines endings $followed
    for shard in 0 1; do
        equal "$(sort -k1,1n -k2,2n "acknowledged.$shard")" "$(<"data.$shard")"
    done
    stop $first
    stop $third
}

use_cluster
run_tests
