#!/usr/bin/env bash
# The checker of the fault run must be able to fail: a sound history, with each rule broken in turn.
set -euo pipefail
check=${TEST_BUILD_DIR:?must name the build directory}/tests/faults/check

# Each worker in turn holds both locks for 100 ms, and writes. The values of the file are 11 to 14,
# those of the table 21 to 24, and the tokens 1 to 4.
sound_history() {
    local token at worker store base sample
    echo '0 run begin - 0 0 0 a <made-up> history'
    echo '1 run recovery - 0 0 0'
    for token in 1 2 3 4; do
        at=$((token * 1000)) worker=worker$((token - 1)) base=0
        for store in file table; do
            base=$((base + 10))
            echo "$at $worker holds $store $token $((at + 1900)) 0"
            echo "$at $worker try $store $token $((base + token)) $((token > 1 ? base + token - 1 : 0))"
            echo "$at $worker written $store $token $((base + token)) 0"
            echo "$((at + 100)) $worker release $store $token 0 0"
        done
    done
    echo '5000 run fault-phase - 0 0 0'
    for sample in {5100..5199}; do
        echo "$sample worker1 sample - 9000 300 12"
    done
    echo '6000 run final file 0 14 0'
    echo '6000 run final table 0 24 0'
}

# expect STATUS TEXT SED-SCRIPT
expect() {
    local output status=0
    output=$("$check" <(sound_history | sed -E "$3") /dev/stdout 2>&1) || status=$?
    if [[ $status != "$1" || $output != *"$2"* ]]; then
        printf 'after "%s" the checker gave %s, and not %s with "%s":\n%s\n' \
            "$3" "$status" "$1" "$2" "$output"
        exit 1
    fi
}

expect 0 '0 writes lost, 0 other violations' ''
expect 0 'a &#60;made-up&#62; history</text>' ''

expect 1 'the file lost an acknowledged write of token 2' 's/(try file 3 13) 12/\1 11/'
expect 1 'the table lost an acknowledged write of token 4' 's/(final table 0) 24/\1 23/'
expect 1 'kept a write that it had refused' 's/written (file 2)/refused \1/'
expect 1 'that nobody wrote' 's/(try file 1 11) 0/\1 99/'
expect 1 'ends with a value that nobody wrote' 's/(final file 0) 14/\1 24/'
expect 1 'took token 1 after token 2' 's/(try file) 3/\1 1/'
expect 1 "lacks the table's final value" '/final table/d'

# A write of unknown outcome may have happened or not.
unknown='/run fault-phase/a 5001 worker0 try file 1 15 14\n5002 worker0 unknown file 1 15 0'
expect 0 '1 of unknown outcome' "$unknown"
expect 0 '1 of unknown outcome' "s/(final file 0) 14/\\1 15/; ${unknown//file 1/file 4}"

expect 1 'token 2 of lock file was granted twice' 's/(worker2 [a-z]+ file) 3/\1 2/'
expect 1 "token 3 held lock file 900 ms before the end of worker1's token 2" '/release file 2/d'
expect 1 "token 9 held lock file" 's/(worker0 (holds|release) file) 1/\1 9/'
member_fault='/release file 2/c 2500 member0 fault - 0 0 0 FAULT\n2600 member0 heal - 0 0 0'
expect 0 '1 began early' "${member_fault/FAULT/frozen}"
expect 1 'token 3 held lock file' "${member_fault/FAULT/killed}"
stall=${member_fault/FAULT/disk stalled}
expect 0 '1 began early' "s/<made-up>/etcd 3.4.23/; $stall"
expect 1 'token 3 held lock file' "s/<made-up>/etcd 3.5.16/; $stall"

expect 1 'worker3 had no turn at the table' 's/written (table 4)/unknown \1/'
expect 1 'worker2: it crashed' '/run fault-phase/a 5001 worker2 error - 0 0 0 it crashed'

expect 1 'grew by 2000 resident KiB' 's/^(51[7-9]. .*) 9000/\1 11000/'
expect 1 'grew by 400 heap KiB' 's/^(51[7-9]. .*) 300/\1 700/'
expect 1 'grew by 8 descriptors' 's/^(51[7-9]. .*) 12$/\1 20/'
expect 0 'descriptors 12, then 12' 's/^(519. .*) 12$/\1 90/'

expect 1 'line 2 is malformed' 's/run recovery/run recvoery/'
