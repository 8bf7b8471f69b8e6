#!/usr/bin/env bash
# A holder is frozen past its lease, as by a long GC pause, and writes when it wakes. This plays that
# twice with real processes and a throwaway etcd: without the guard a write is lost, and with it the
# stale write is refused. It installs missing Debian packages and builds first, unless
# TEST_BUILD_DIR names a finished build.
set -euo pipefail
source_dir=$(cd "$(dirname "$0")/.." && pwd)
if [[ -z ${TEST_BUILD_DIR:-} ]]; then
    "$source_dir/scripts/install-packages" @build @etcd
    TEST_BUILD_DIR=$("$source_dir/scripts/build" -- tools/leasefence tests/harness/tool)
fi
# shellcheck source=tests/harness/harness.sh
. "$source_dir/tests/harness/harness.sh"
export PATH=$TEST_BUILD_DIR/tools:$PATH LEASEFENCE_TTL=3s

# tell WHO TEXT
tell() {
    local tenths=$(((${EPOCHREALTIME/[.,]/} - BEGAN) / 100000))
    printf '  %2d.%d s  %-5s %s\n' $((tenths / 10)) $((tenths % 10)) "$1" "$2"
}

# The work done under the lock: read the guest list, add a name, write it back.
sign_in() {
    local who=$1 guests
    tell "$who" "takes the lock, with token $LEASEFENCE_TOKEN"
    if [[ $GUARD == on ]]; then
        guests=$(leasefence file read guests) || return
    else
        guests=$(cat guests) || return
    fi
    tell "$who" "reads [$guests]"
    if [[ $who == A ]]; then
        echo "$$ $PPID" >paused
        # All of A, as in a paused VM. Left running, its supervisor would kill it in time.
        kill -STOP "$(sed -n 's/^PPid:.//p' /proc/$PPID/status)" $PPID $$
        tell A "wakes, and believes that it still holds the lock"
    fi
    guests=${guests:+$guests }$who
    if [[ $GUARD == off ]]; then
        echo "$guests" >guests || return
    else
        leasefence file write guests -- echo "$guests" 2>refusal || {
            echo $? >refused
            tell "$who" "tries to write [$guests], and is refused:"
            fold -sw 80 refusal | sed 's/^/                /; s/ $//'
            return 1
        }
    fi
    tell "$who" "writes [$guests]"
}
export -f tell sign_in

in_state() {
    grep -qs "^State:.[$2]" "/proc/$1/status"
}

has_ended() {
    ! in_state "$1" ^Z
}

# play on|off: leaves the outcome in the current directory.
play() {
    export GUARD=$1 BEGAN=${EPOCHREALTIME/[.,]/}
    mkdir "$SCRATCH/$GUARD"
    cd "$SCRATCH/$GUARD"
    touch guests
    leasefence run guests -- bash -c 'sign_in A' 2>a.log &
    wrapper=$!
    wait_until test -s paused || fail "A did not start: $(<a.log)"
    local worker supervisor
    read -r worker supervisor <paused
    wait_until in_state "$worker" T
    tell A "is frozen, and its $LEASEFENCE_TTL lease is no longer renewed"
    tell B "waits for the lock"
    leasefence run -w 30s guests -- bash -c 'sign_in B'
    # The worst order of waking: A writes before anything can tell it that the lock is gone.
    kill -CONT "$worker"
    wait_until has_ended "$worker"
    local status=0
    kill -CONT "$supervisor" "$wrapper"
    wait "$wrapper" || status=$?
    wrapper=
    tell A "learns of the loss only now, and exits with $status"
    ((status == 79)) || fail "A should have exited with 79: $(<a.log)"
}

fail() {
    echo "demo: $1" >&2
    exit 1
}

# An interrupted demo must leave nothing frozen.
wrapper=
trap '[[ -z $wrapper ]] || kill -KILL "$wrapper"' EXIT

cluster_start --members 1
export LEASEFENCE_ENDPOINTS=$ENDPOINTS
echo "A throwaway etcd listens on $ENDPOINTS."
echo "A and B each take the lock, read a guest list, add their name and write it back."

printf '\nWith the lock alone:\n'
play off
[[ $(<guests) == A ]] || fail "expected A to overwrite B, but the list is [$(<guests)]"
echo "  The list is [A]. B's write is lost, although B held the lock."

printf '\nWith the lock and the guard (leasefence file read, leasefence file write):\n'
play on
[[ $(<guests) == B && $(<refused) == 79 ]] || fail "expected A to be refused; the list is [$(<guests)]"
echo "  The list is [B]. B's write is safe, and A knows that its own failed."
