#!/bin/sh
# Generates the build system, then runs configure in the current directory unless NOCONFIGURE is set.
set -eu
source_dir=$(dirname "$0")
for need in autoreconf:autoconf automake:automake libtoolize:libtool pkg-config:pkg-config; do
    if ! command -v "${need%:*}" >/dev/null; then
        echo "autogen.sh: ${need%:*} is missing; install the Debian package ${need#*:}" >&2
        exit 1
    fi
done
mkdir -p "$source_dir/m4"
autoreconf --install "$source_dir"
[ -n "${NOCONFIGURE:-}" ] || exec "$source_dir/configure" "$@"
