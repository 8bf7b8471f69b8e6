#!/usr/bin/env bash
# Data directly under NAME/ blocks the lock, but never in silence.
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

# Sets cure to the command that messages should give.
put_stray() {
    cluster put "$NAME/stock" 499
    revision=$(cluster revision)
    cure="leasefence break --token $revision $NAME"
}

names_the_stray() {
    has "$1" "\"$NAME/stock\"" && has "$1" "\`$cure\`"
}

test_giving_up_names_the_key_whatever_the_exit_code() {
    put_stray
    for options in -n '-n --shared' '-n free' '-w 100ms'; do
        # shellcheck disable=SC2086  # several words
        exits 0 leasefence run $options -E 0 "$NAME" -- touch ran
        names_the_stray err
    done
    exits 75 leasefence run -n "$NAME" -- touch ran
    names_the_stray err
    [[ ! -e ran ]]
}

test_a_wait_names_the_key_and_the_cure_ends_it() {
    for subcommand in run elect; do
        put_stray
        start leasefence $subcommand "$NAME" -- true 2>$subcommand.message
        wait_until names_the_stray $subcommand.message
        leasefence status >table
        grep -Eq "^$NAME +stray +exclusive +$revision +- +- +key \"$NAME/stock\"$" table
        $cure
        ends_with 0 $!
    done
}

test_a_key_behind_the_holder_is_named_and_can_be_removed() {
    hold "$NAME"
    put_stray
    exits 0 leasefence run -n -E 0 "$NAME" -- true
    names_the_stray err
    $cure
    has_keys "$NAME/" 1
    stop $!
}

test_status_shows_the_key_under_the_locks_name() {
    put_stray
    leasefence status "$NAME" >table
    equal "$(grep -c "stray .*$NAME/stock" table)" 1
    equal "$(leasefence status --json "$NAME" |
        jq -c '.locks[] | [.holders, (.waiters[] | .stray, .key, .token)]')" \
        "[[],true,\"$NAME/stock\",\"$revision\"]"
}

test_the_key_is_no_leader() {
    put_stray
    exits 1 leasefence leader "$NAME"
    [[ ! -s out ]]
    names_the_stray err
    start leasefence leader --follow "$NAME" >leaders 2>message
    wait_until names_the_stray message
    equal "$(<leaders)" ""
    stop $!
}

test_many_keys_and_odd_names_give_a_short_safe_message() {
    for key in {1..7}; do
        cluster put "$NAME; b/"$'\e'"$key" data
    done
    refuses 75 "7 stray keys" run -n "$NAME; b" -- true
    equal "$(wc -l <err)" 6
    has err '\x1b1'
    has err "-- NAME\`"
}

use_cluster
run_tests
