#!/usr/bin/env bash
# Commands that /proc hides, or that run as another user.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

AS_NOBODY=(setpriv --reuid 65534 --regid 65534 --clear-groups)

# confined hidden|foreign|none COMMAND...: runs it without privileges, in a pid namespace with that
# kind of /proc. The pids there are about to wrap round. The namespace outlives the command, so that
# its end kills nothing that the command missed.
confined() {
    ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0 exec unshare --map-root-user --mount --pid --fork \
        --kill-child sh -ec '
        mount -t proc -o hidepid=ptraceable proc /proc
        echo $(($(cat /proc/sys/kernel/pid_max) - 20)) >/proc/sys/kernel/ns_last_pid
        case $0 in
        foreign) umount /proc ;;
        none)
            mount -t tmpfs none /proc
            # The sanitizer reads its options here. Its leak check cannot work without /proc.
            mkdir /proc/self
            printf "ASAN_OPTIONS=%s\0" "$ASAN_OPTIONS" >/proc/self/environ ;;
        esac
        status=0
        setpriv --bounding-set -all --inh-caps -all "$@" || status=$?
        echo $status >status
        until [ -e dismissed ] || [ "$1" = true ]; do sleep 0.05; done' "$@"
}

# Makes ./sh, which cannot be read, so that its processes are not dumpable; and the script chain, a
# line of 30 such processes. They ignore TERM, and share a lock on the file tree.
prepare_hidden_tree() {
    (confined hidden true) || skip "a pid namespace with a /proc of its own"
    rm status
    install -m 111 "$(command -v sh)" sh
    cat >chain <<'END'
trap '' TERM
[ "$1" != 30 ] || { exec 7>tree; flock 7; }
[ "$1" != 0 ] || { grep -qs sh /proc/$$/comm || touch hidden; touch ready; exec sleep 300; }
setsid ./sh chain $(($1 - 1)) &
wait
END
}

confined_command_ends_with() {
    wait_until test -s status
    equal "$(<status)" "$1"
    touch dismissed
    wait
    rm -f status dismissed ready hidden
}

test_a_hidden_tree_is_dead_before_the_successor_starts() {
    prepare_hidden_tree
    local link
    for proc in hidden foreign none; do
        link=$(proxy start "$ENDPOINTS")
        confined $proc leasefence run --endpoints "$link" --ttl 3s --connect-timeout 1s "$NAME" -- \
            ./sh chain 30 2>message &
        wait_until test -e ready
        [[ -e hidden || $proc != hidden ]]
        not flock -n tree true
        proxy cut "$link"
        leasefence run "$NAME" -- flock -n tree true
        confined_command_ends_with 79
        has message "the command was stopped"
    done
}

test_a_hidden_command_gets_term_first() {
    prepare_hidden_tree
    for proc in hidden none; do
        confined $proc leasefence run --max-hold 2s --grace 1s "$NAME" -- \
            ./sh -c 'trap "touch warned.$0; exit" TERM; sleep 300 & wait' $proc 2>message &
        confined_command_ends_with 79
        [[ -e warned.$proc ]]
    done
}

# The wrapper has a child from before, so the kernel never tells it that no child is left.
test_a_hidden_tree_dies_with_the_supervisor_and_a_bystander_does_not() {
    prepare_hidden_tree
    for round in hidden.run hidden.elect none.run; do
        confined "${round%.*}" sh -c 'exec 8>bystander; flock 8; ./sh -c "sleep 300; :" & exec "$@" 8>&-' sh \
            leasefence "${round#*.}" "$NAME" -- sh -c '
            ./sh chain 30 &
            until [ -e ready ]; do sleep 0.05; done
            kill -KILL $PPID; wait' 2>message &
        # Without /proc it tries all four million pids twice: seconds of processor time.
        WAIT_LIMIT_S=120 wait_until test -s status
        flock -n tree true
        not flock -n bystander true
        confined_command_ends_with 71
    done
}

test_a_command_that_drops_root_dies_with_wrapper_and_supervisor() {
    "${AS_NOBODY[@]}" true || skip "root"
    start leasefence run --ttl 3s "$NAME" -- "${AS_NOBODY[@]}" sh -c 'echo $$; exec sleep 300' >pid
    wait_until test -s pid
    kill_wrapper_and "$(field "$(<pid)" PPid)"
    wait_until gone "$(<pid)"
}

test_a_command_that_cannot_be_killed_is_not_reported_as_stopped() {
    "${AS_NOBODY[@]}" true || skip "root"
    start setpriv --bounding-set -kill --inh-caps -kill leasefence run "$NAME" -- \
        "${AS_NOBODY[@]}" sh -c 'echo $$; exec sleep 300' >pid 2>message
    wait_until test -s pid
    cluster revoke "$(lease_of "$NAME")"
    wait_until has message "process $(<pid) outlives KILL (it belongs to another user)"
    not gone $!
    kill "$(<pid)"
    ends_with 79 $!
    has message "could not be stopped"
    not has message "was stopped"
}

use_cluster
run_tests
