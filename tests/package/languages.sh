#!/usr/bin/env bash
# languages.sh PREFIX
# Checks docs/languages.md against etcd's Go client, and runs the Python example on an installed copy.
set -euo pipefail
source_dir=$(cd "$(dirname "$0")/../.." && pwd)
prefix=${1:?name the prefix}
"$source_dir/scripts/install-packages" @languages
# shellcheck source=tests/harness/harness.sh
. "$source_dir/tests/harness/harness.sh"
set -E
trap 'echo "$0: line $LINENO failed" >&2' ERR
trap 'jobs -p | xargs -r kill -KILL 2>/dev/null || true' EXIT
export PATH=$prefix/bin:$PATH
cd "$SCRATCH"

# quotes LANGUAGE FILE: the page's code is the code that is tested.
quotes() {
    local block
    block=$(sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/p" "$source_dir/docs/languages.md" | sed '1d; $d')
    [[ -n $block && $(<"$source_dir/$2") == *"$block"* ]]
}

# exits STATUS COMMAND...
exits() {
    local status=0
    "${@:2}" || status=$?
    ((status == $1))
}

# start NAME COMMAND...: the command's input is the pipe NAME.in, which ends on `finish NAME`.
declare -A pids inputs
start() {
    rm -f "$1".{in,out}
    mkfifo "$1.in"
    (
        for input in "${inputs[@]}"; do
            exec {input}>&-
        done
        exec env --default-signal=INT "${@:2}" &>"$1.out" <"$1.in"
    ) &
    pids[$1]=$!
    exec {input}>"$1.in"
    inputs[$1]=$input
}

finish() {
    local input=${inputs[$1]}
    exec {input}>&-
    unset "inputs[$1]"
    wait "${pids[$1]}"
}

quotes go tests/package/recipes.go
quotes python examples/python/motto.py
"$source_dir/scripts/go" build -o recipes "$source_dir/tests/package/recipes.go"
cluster_start --members 1
# No lease runs out during the test, so a key that goes was given up.
export LEASEFENCE_ENDPOINTS=$ENDPOINTS LEASEFENCE_TTL=5m

write() {
    leasefence file write --lock "$1" --token "$2" "$1.txt" -- echo "$2"
}

for recipe in mutex election; do
    echo "Go's $recipe takes its turn between two of ours, and its token fits between theirs"
    holder=(leasefence run "$recipe" -- sh -c 'printenv LEASEFENCE_TOKEN && cat')
    start first "${holder[@]}"
    wait_until test -s first.out
    start go ./recipes "$ENDPOINTS" "$recipe" "$recipe"
    wait_until has_keys "$recipe/" 2
    start last "${holder[@]}"
    wait_until has_keys "$recipe/" 3
    write "$recipe" "$(<first.out)"
    [[ ! -s go.out ]]

    finish first
    wait_until test -s go.out
    read -r token granted <go.out
    write "$recipe" "$token"
    exits 79 write "$recipe" "$(<first.out)" 2>/dev/null
    leasefence put --lock "$recipe" --token "$token" "$recipe.data" go
    [[ $recipe != election || $(leasefence leader election) == go ]]
    [[ ! -s last.out ]]

    finish go
    wait_until test -s last.out
    write "$recipe" "$(<last.out)"
    exits 79 write "$recipe" "$token" 2>/dev/null
    exits 79 leasefence put --lock "$recipe" --token "$token" "$recipe.data" late 2>/dev/null
    # As a token, the revision in Header() would have shut out this rightful holder.
    [[ $recipe != mutex ]] || ((granted > $(<last.out)))
    finish last
done

echo "Go's mutex and our shared holds exclude each other"
start first leasefence run --shared shared -- sh -c 'echo held && cat'
wait_until test -s first.out
start go ./recipes "$ENDPOINTS" mutex shared
wait_until has_keys shared/ 2
exits 75 leasefence run --shared -n shared -- true 2>/dev/null
[[ ! -s go.out ]]
finish first
wait_until test -s go.out
exits 75 leasefence run --shared -n shared -- true 2>/dev/null
finish go

echo "Go's RWMutex does not exclude us"
start go ./recipes "$ENDPOINTS" rwmutex rwmutex
wait_until test -s go.out
leasefence run -n rwmutex -- true
finish go

motto=(env LD_LIBRARY_PATH="$prefix/lib" /usr/bin/python3 "$source_dir/examples/python/motto.py")
has_no_leases() {
    [[ $("${ETCDCTL[@]}" lease list) == "found 0 leases" ]]
}

echo "Python writes under its lock, and closes its client"
"${motto[@]}" <<<"Festina lenté" >/dev/null
[[ $(cluster get motto.text) == "Festina lenté" ]]
has_no_leases

for signal in INT TERM; do
    echo "$signal ends Python's wait and its hold"
    start holder "${motto[@]}"
    wait_until test -s holder.out
    start waiter "${motto[@]}"
    wait_until has_keys motto/ 2
    left=2
    for name in waiter holder; do
        kill -"$signal" "${pids[$name]}"
        wait_until has_keys motto/ $((--left))
        exits $((128 + $(kill -l "$signal"))) finish "$name"
    done
    has_no_leases
done

echo "Python's write is refused once its lock is gone"
start holder "${motto[@]}"
wait_until test -s holder.out
"${ETCDCTL[@]}" del --prefix motto/ >/dev/null
echo late >&"${inputs[holder]}"
exits 1 finish holder
[[ $(<holder.out) == *"motto: "*"motto: "*token* && $(cluster get motto.text) == "Festina lenté" ]]
