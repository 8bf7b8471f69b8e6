#!/usr/bin/env bash
# Runs the recipes of docs/command.md and docs/scripts.md as they stand there.
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

# Each block of the page becomes a file. Only the endpoints and the reader's paths change.
extract_recipes() {
    sed -e "s|^export LEASEFENCE_ENDPOINTS=.*|export LEASEFENCE_ENDPOINTS=$ENDPOINTS|" \
        -e 's|/usr/local/bin/|./|' -e 's|/etc/leasefence/|./|' "$TEST_SOURCE_DIR/docs/$1" |
        awk '/^```/ { file = $0 == "```sh" ? "recipe." ++count : ""; next } file { print >file }'
    printf '#!/bin/sh\necho >>backups\n' >backup
    chmod +x backup recipe.*
}

test_every_recipe_does_what_the_manual_says() {
    extract_recipes command.md
    printf '%s\n' b a b >names.txt
    for recipe in recipe.*; do
        exits 0 bash -e "$recipe"
        [[ ! -s err ]]
    done
    equal "$(wc -l <backups)" 2
    equal "$(gzip -dc report.gz | tail -1)" 100000
    equal "$(<names.txt)" $'a\nb'
}

test_the_recipes_for_cron_and_scripts_work() {
    extract_recipes scripts.md
    local count=(recipe.*)
    equal "${#count[@]}" 5
    sh -e recipe.1 && sh -e recipe.1
    equal "$(wc -l <backups)" 1
    exits 0 sh -e recipe.2
    has out "ended with status 0"
    sh -e recipe.1
    equal "$(wc -l <backups)" 2
    equal "$(sh -e recipe.3 && sh -e recipe.3)" $'visits.count\t1\nvisits.count\t2'
    [[ $(./recipe.5) == "rotating under token "[1-9]* ]]
    exits 0 leasefence run rotate -- ./recipe.5

    use_cluster --auth simple
    cluster add-user app secret app/
    echo secret >app.password
    exits 0 sh -e recipe.4
    equal "$(leasefence get --user app:secret app/state/cursor)" 42
}

use_cluster
run_tests
