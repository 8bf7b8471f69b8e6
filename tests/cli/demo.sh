#!/usr/bin/env bash
# The demo plays both halves, on the build under test.
set -euo pipefail
timeline=$("$TEST_SOURCE_DIR/examples/demo.sh")
echo "$timeline"
[[ $timeline == *"B's write is lost"*"is refused"*"B's write is safe"* ]]
