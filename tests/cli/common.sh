# shellcheck shell=bash
# What the command's tests share. A script defines functions named test_*, and ends with run_tests.
# They run in the order written, each in a subshell and a directory of its own,
# with NAME set to a lock name of its own. ONLY=test_x picks one.

set -Eeuo pipefail
# shellcheck source=tests/harness/harness.sh
. "$TEST_SOURCE_DIR/tests/harness/harness.sh"

# The program itself rather than libtool's script, whose shell would alter what it inherits.
export PATH=$TEST_BUILD_DIR/tools/.libs:$TEST_BUILD_DIR/tools:$PATH
export LD_LIBRARY_PATH=$TEST_BUILD_DIR/lib/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export PATH=$TEST_SOURCE_DIR/tests/cli/commands:$PATH

# shellcheck disable=SC2120  # the options are optional
use_cluster() {
    cluster_start "$@"
    export LEASEFENCE_ENDPOINTS=$ENDPOINTS
}

die() {
    echo "FAILED: $*" >&2
    exit 1
}

# skip WHAT-IS-MISSING: ends this test.
skip() {
    echo "SKIPPED: $NAME needs $1"
    exit 0
}

not() {
    ! "$@"
}

equal() {
    [[ $1 == "$2" ]] || die "expected '$2', got '$1'"
}

# has FILE TEXT
has() {
    grep -qsaF -- "$2" "$1"
}

has_lines() {
    [[ -e $1 && $(wc -l <"$1") -ge $2 ]]
}

# exits STATUS COMMAND...: its output is left in the files out and err.
exits() {
    local expected=$1 status=0
    shift
    "$@" >out 2>err || status=$?
    ((status == expected)) || die "exit $status instead of $expected from: $* ($(head -c 2000 err))"
}

# refuses STATUS TEXT ARGUMENT...: leasefence exits so, and its message has that text.
refuses() {
    local status=$1 text=$2
    shift 2
    exits "$status" leasefence "$@"
    has err "$text" || die "no '$text' in the message of: $* ($(<err))"
}

# ends_with STATUS PID
ends_with() {
    local status=0
    wait_until gone "$2"
    wait "$2" || status=$?
    ((status == $1)) || die "process $2 ended with $status instead of $1"
}

# Starts a command in the background, without the ignored signals that a script's jobs inherit.
start() {
    env --default-signal "$@" &
}

# hold [OPTION...] NAME...: returns once a command runs under that lock. $! is the wrapper.
hold() {
    local file=held.$RANDOM$RANDOM
    start leasefence run "$@" -- linger "$file"
    wait_until test -s "$file"
}

# stop PID: ends a wrapper politely.
stop() {
    kill -TERM "$1"
    ends_with 143 "$1"
}

# kill_wrapper_and PID: kills it and the wrapper $!, so that neither can act on the other's death.
kill_wrapper_and() {
    kill -STOP "$1" $!
    kill -KILL "$1" $!
}

# field PID NAME: from /proc/PID/status.
field() {
    sed -n "s/^$2:\s*//p" "/proc/$1/status" 2>/dev/null || true
}

gone() {
    [[ $(field "$1" State) != [^Z]* ]]
}

is_stopped() {
    [[ $(field "$1" State) == T* ]]
}

token_of() {
    cluster list "$1/" | sed -n '1s/ .*//p'
}

lease_of() {
    cluster list "$1/" | sed -n '1s/^[^ ]* \([^ ]*\) .*/\1/p'
}

# Ends what a failed test left running. The supervisors see to the commands.
end_jobs() {
    local job
    for job in $(jobs -p); do
        kill -KILL "$job" 2>/dev/null || true
    done
}

run_tests() {
    local test failures=0
    for test in ${ONLY:-$(sed -n 's/^\(test_.*\)() {$/\1/p' "$0")}; do
        mkdir "$SCRATCH/$test"
        export NAME=${test#test_}
        local began=$SECONDS
        set +e
        (
            set -e
            trap 'echo "FAILED: ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR
            trap end_jobs EXIT
            cd "$SCRATCH/$test"
            "$test"
        )
        local status=$?
        set -e
        if ((status == 0)); then
            echo "ok    ${test#test_} ($((SECONDS - began)) s)"
        else
            echo "FAIL  ${test#test_}"
            failures=$((failures + 1))
        fi
    done
    ((failures == 0))
}
