#!/usr/bin/env bash
# `status` over very many keys.
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

KEYS=100000
BATCH=5000

# A tenth of the keys are requests, each for a lock of its own. The rest are ordinary keys. They go
# through the gateway, since etcdctl takes ten times as long to read them.
fill() {
    local lease
    lease=$(cluster grant 600)
    jq -nc --arg lease "$lease" --arg hex "$(printf %x "$lease")" "
        range(0; $KEYS; $BATCH) | {success: [range(.; . + $BATCH) | {requestPut: (
            if . % 10 == 0 then {key: \"many/\(. + $KEYS)/\(\$hex)\" | @base64, \$lease}
            else {key: \"many/\(. + $KEYS)/setting\" | @base64} end)}]}" | split -l 1 - batch.
    for batch in batch.*; do
        curl -sSf --data-binary "@$batch" -o /dev/null "$ENDPOINTS/v3/kv/txn"
    done
}

# has_more_bytes FILE COUNT
has_more_bytes() {
    (($(wc -c <"$1") > $2))
}

# Waits for a whole line for as long as the file keeps growing, however slow the machine is.
await_line() {
    local size
    while size=$(wc -c <"$1") && ! has_lines "$1" 1; do
        wait_until has_more_bytes "$1" "$size"
    done
}

# peak_kb PREFIX: the peak memory of a watch, once its first listing is complete.
peak_kb() {
    local listing=listing.${1#*/}
    start leasefence status --watch --json --connect-timeout 1m "$1" >"$listing"
    await_line "$listing"
    field $! VmHWM | tr -dc 0-9
    stop $!
}

test_status_pages_in_bounded_memory() {
    has_keys many/ $KEYS
    peak_kb many/10 >tenth
    peak_kb many/1 >whole
    equal "$(head -1 listing.1 | jq '[.locks[].name] | unique | length')" $((KEYS / 10))
    echo "peak memory: $(<tenth) kB for a tenth of the keys, $(<whole) kB for all"
    # A sanitizer's allocator takes megabytes more before it levels off, whatever the program needs.
    [[ $("$TEST_BUILD_DIR/config.status" --config) == *--enable-sanitizers* ]] ||
        (($(<whole) - $(<tenth) < 1500))
}

# More rows than the table keeps at a time.
test_a_long_table_has_every_row() {
    leasefence status --connect-timeout 1m many/10 >table
    equal "$(awk 'NR > 1 { print $1 }' table)" "$(seq -f many/%g 100000 10 109999)"
}

use_cluster -- --max-txn-ops $BATCH
(cd "$SCRATCH" && fill)
run_tests
