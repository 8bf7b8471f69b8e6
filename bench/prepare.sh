#!/usr/bin/env bash
# prepare.sh BUILD-DIRECTORY PART...
# Installs and builds what those parts of the benchmark need, from Debian's packages. The workers for
# Go and Curator go in the user's cache, where all builds find them. Prints that directory.
set -euo pipefail
exec 3>&1 >&2
unset MAKEFLAGS

here=$(cd "$(dirname "$0")" && pwd)
install_packages=$here/../scripts/install-packages
cd "$1"
shift
cache=${XDG_CACHE_HOME:-$HOME/.cache}/leasefence
# Named after the sources, so that a change to them makes new workers.
peers=$cache/bench-$(cat "$here"/{prepare.sh,worker.go,Worker.java} | sha256sum | cut -c1-12)
mkdir -p "$peers"

build_go_worker() {
    GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE=$cache/go-build \
        /usr/bin/go build -o "$peers/worker-go" "$here/worker.go"
}

build_curator_worker() {
    local jars=(/usr/share/java/{slf4j-nop,curator-{client,framework,recipes},guava,zookeeper}.jar)
    javac -Xlint:all,-path,-classfile -Werror -cp "$(IFS=: && echo "${jars[*]}")" \
        -d "$peers/classes" "$here/Worker.java"
    echo "Class-Path: ${jars[*]}" >"$peers/manifest"
    jar --create --file "$peers/worker-curator.jar" --manifest "$peers/manifest" \
        --main-class Worker -C "$peers/classes" .
}

build_redis_worker() {
    if ! grep -q '^HIREDIS_LIBS = -' Makefile; then
        ./config.status --recheck
    fi
    make -s bench/worker-redis
}

for part; do
    case $part in
    etcd)
        "$install_packages" @etcd
        ;;
    go)
        "$install_packages" golang-go golang-etcd-server-dev
        [[ -e $peers/worker-go ]] || build_go_worker
        ;;
    curator)
        "$install_packages" default-jdk-headless libcurator-recipes-java libzookeeper-java
        [[ -e $peers/worker-curator.jar ]] || build_curator_worker
        ;;
    redis)
        "$install_packages" redis-server libhiredis-dev
        build_redis_worker
        ;;
    gate)
        make -s tests/guard/bench-gate
        ;;
    *)
        echo "$0: there is no part $part"
        exit 64
        ;;
    esac
done
echo "$peers" >&3
