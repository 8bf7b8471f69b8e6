#!/usr/bin/env bash
# Runs the recipes of docs/command.md as they stand there.
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

# Each block becomes a file. Only the endpoints and the path of the reader's program change.
test_every_recipe_does_what_the_manual_says() {
    sed -e "s|^export LEASEFENCE_ENDPOINTS=.*|export LEASEFENCE_ENDPOINTS=$ENDPOINTS|" \
        -e 's|/usr/local/bin/|./|' "$TEST_SOURCE_DIR/docs/command.md" |
        awk '/^```/ { file = $0 == "```sh" ? "recipe." ++count : ""; next } file { print >file }'
    printf '#!/bin/sh\necho >>backups\n' >backup
    chmod +x backup
    printf '%s\n' b a b >names.txt
    for recipe in recipe.*; do
        exits 0 bash -e "$recipe"
        [[ ! -s err ]]
    done
    equal "$(wc -l <backups)" 2
    equal "$(gzip -dc report.gz | tail -1)" 100000
    equal "$(<names.txt)" $'a\nb'
    equal "$(cluster get shop.stock)" 499
}

use_cluster
run_tests
