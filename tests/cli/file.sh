#!/usr/bin/env bash
# leasefence file: reading, writing from a command or from standard input, and what is refused.
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

hold_token() {
    export LEASEFENCE_LOCK=job LEASEFENCE_TOKEN=$1
}

no_draft_is_left() {
    [[ -z $(find . -type f -name '*tmp-*') ]]
}

assert_old_content_stands() {
    equal "$(<data)" old
    wait_until no_draft_is_left
}

test_a_lower_token_is_refused() {
    hold_token 5
    exits 1 leasefence file mark data
    leasefence file write data -- echo first
    leasefence file write data -- echo again
    leasefence file claim --token 9007199254740993 data
    refuses 79 9007199254740993 file write data -- touch ran
    refuses 79 9007199254740993 file read data
    [[ ! -e ran && ! -s out ]]
    refuses 79 9007199254740993 file --token 9007199254740992 claim data
    equal "$(<data) $(leasefence file mark data)" "again 9007199254740993"
    leasefence file reset data
    leasefence file claim data
    equal "$(leasefence file mark data)" 5
}

test_highest_searches_a_tree() {
    equal "$(leasefence file highest .)" 0
    mkdir -p a/b
    ln -s .. a/loop
    leasefence file claim --lock one --token 7 top
    leasefence file claim --lock two --token 9 "a/b/$(printf '%0250d' 0)"
    leasefence file claim --lock three --token 8 a/file
    equal "$(leasefence file highest .)" 9
    echo rubbish >a/.file.leasefence/v1/lock
    refuses 74 a/.file.leasefence file highest .
    refuses 74 missing file highest missing
}

test_what_is_no_token_of_its_lock_is_refused() {
    refuses 64 "no token" file claim data
    refuses 64 "no lock name" file claim --token 5 data
    refuses 64 '"5x"' file claim --lock job --token 5x data
    refuses 64 empty file claim --lock '' --token 5 data
    refuses 79 shared file claim --lock job --token 0 data
    leasefence file claim --lock job --token $' 5\r\n' data
    refuses 79 other file claim --lock other --token 6 data
    echo rubbish >.data.leasefence/v1/lock
    refuses 74 reset file claim --lock job --token 6 data
}

test_a_read_claims() {
    hold_token 7
    refuses 1 "does not exist" file read data
    refuses 79 "seen token 7" file write --token 5 data -- echo stale
    echo old >data
    equal "$(leasefence file read --token 9 data)" old
    refuses 79 "seen token 9" file write data -- echo stale
    exits 74 sh -c 'leasefence file read --token 9 data >/dev/full'
    assert_old_content_stands
}

test_a_write_claims_before_its_command_reads() {
    hold_token 7
    echo 1 >data
    # shellcheck disable=SC2016  # the inner shell expands it
    leasefence file write data -- sh -ec '
        read -r count <data
        leasefence file write --token 5 data -- echo 100 2>/dev/null || echo $? >refused
        echo $((count + 1))'
    equal "$(<data) $(<refused)" "2 79"
}

test_any_bytes_are_kept() {
    hold_token 5
    { printf '\xef\xbb\xbf\r\n\0'; head -c 300000 /dev/urandom; } >input
    leasefence file write -- "-a name" <input
    leasefence file write -- -b -- cat input
    leasefence file write c -- cat <input
    head -c 400000 input | leasefence file write --trust-pipe d
    for name in "-a name" -b c d; do
        leasefence file read -- "$name" | cmp input
    done
    leasefence file write c -- true
    [[ -f c && ! -s c ]]
}

test_input_that_may_be_cut_short_is_refused() {
    hold_token 5
    echo old >data
    refuses 64 "-- COMMAND" file write data < <(echo half)
    has err --trust-pipe
    refuses 64 --trust-pipe file write data </dev/null
    refuses 64 --trust-pipe file write data <&-
    exits 1 leasefence file mark data
    assert_old_content_stands
}

test_a_misplaced_command_is_refused() {
    hold_token 5
    echo old >data
    echo new >input
    refuses 64 "command to run is missing" file write data -- <input
    refuses 64 "command to run is missing" file write -- data -- <input
    refuses 64 "too many" file write data echo new <input
    refuses 64 "too many" file write -- echo new <input
    refuses 64 'goes after "--"' file write data sort -u <input
    refuses 64 "only write" file read data -- true
    refuses 64 --trust-pipe file write --trust-pipe data -- true
    assert_old_content_stands
}

test_a_failed_command_changes_nothing() {
    hold_token 5
    echo old >data
    refuses 1 "nothing is written" file write data -- cat missing
    refuses 3 "exited with 3" file write data -- sh -c 'echo half; exec >&-; sleep 0.1; exit 3'
    refuses 137 "signal 9" file write data -- sh -c 'echo half; kill -KILL $$'
    refuses 127 "cannot run" file write data -- no-such-program
    refuses 126 "cannot run" file write data -- ./data
    exits 3 env --ignore-signal=CHLD leasefence file write data -- sh -c 'exit 3'
    assert_old_content_stands
}

test_a_failed_write_changes_nothing() {
    hold_token 5
    echo old >data
    head -c 100000 /dev/zero >input
    exits 74 leasefence file write --trust-pipe data <&-
    exits 74 bash -c 'ulimit -f 8; exec leasefence file write data <input'
    has err "too large"
    exits 74 bash -c 'ulimit -f 8; exec leasefence file write data -- sh -c "cat input; true"'
    has err "too large"
    refuses 74 nowhere file write nowhere/data -- true
    assert_old_content_stands
}

test_output_counts_until_it_is_closed() {
    hold_token 5
    leasefence file write data -- sh -c '(sleep 0.1; echo second) & echo first'
    equal "$(<data)" $'first\nsecond'
}

test_an_overtaken_command_is_stopped() {
    hold_token 5
    echo old >data
    refuses 79 "seen token 7" file write data -- \
        sh -c 'leasefence file claim --token 7 data; exec yes'
    refuses 79 "seen token 9" file write --token 7 data -- leasefence file claim --token 9 data
    assert_old_content_stands
}

# It exits with 0 when it is told to stop, as many programs do.
POLITE='trap "touch stopped; exit 0" TERM; echo half; touch started; while sleep 0.05; do :; done'

test_a_signal_discards_the_output() {
    hold_token 5
    echo old >data
    start leasefence file write data -- sh -c "$POLITE"
    wait_until test -e started
    stop $!
    wait_until test -e stopped
    assert_old_content_stands
}

test_a_job_that_run_stops_writes_nothing() {
    use_cluster
    echo old >data
    exits 79 leasefence run --max-hold 3s "$NAME" -- leasefence file write data -- sh -c "$POLITE"
    [[ -e started ]]
    equal "$(<data)" old
}

# Runs in a mount namespace of its own, so that no mount outlives it.
on_fuse() {
    bindfs -f real fuse &
    trap 'cd /; umount -l "$OLDPWD"; wait' EXIT
    wait_until mountpoint -q fuse
    cd fuse
    unset LEASEFENCE_SINGLE_HOST
    refuses 64 "is on FUSE" file write data -- echo new
    has err --single-host
    [[ ! -e data && ! -e .data.leasefence ]]
    leasefence file write --single-host data -- echo old
    # FUSE cannot remove the draft that the overtaken writer has open.
    refuses 79 "seen token 7" file write --single-host data -- \
        sh -c 'echo stale; leasefence file claim --token 7 data'
    equal "$(LEASEFENCE_SINGLE_HOST=true leasefence file read --token 7 data)" old
}

test_fuse_needs_the_word_that_there_is_one_host() {
    if ((EUID != 0)); then
        echo "FUSE is mounted only for root"
        return
    fi
    if [[ ! -w /dev/fuse ]] || ! unshare --mount bindfs --version >/dev/null; then
        skip "bindfs, /dev/fuse and a mount namespace"
    fi
    hold_token 5
    mkdir real fuse
    unshare --mount bash -ec "$(declare -f on_fuse wait_until refuses exits has equal die); on_fuse"
}

run_tests
