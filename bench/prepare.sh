#!/usr/bin/env bash
# prepare.sh BUILD-DIRECTORY PART...: installs and builds what those parts of the benchmark need.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
install_packages=$here/../scripts/install-packages
cd "$1"
shift
built=$PWD/bench/built
mkdir -p "$built"
unset MAKEFLAGS

build_go_worker() {
    GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE=$built/go-cache \
        go build -o "$built/worker-go" "$here/worker.go"
}

build_curator_worker() {
    local jars=(/usr/share/java/{slf4j-nop,curator-{client,framework,recipes},guava,zookeeper}.jar)
    javac -Xlint:all,-path,-classfile -Werror -cp "$(IFS=: && echo "${jars[*]}")" \
        -d "$built/classes" "$here/Worker.java"
    echo "Class-Path: ${jars[*]}" >"$built/manifest"
    jar --create --file "$built/worker-curator.jar" --manifest "$built/manifest" \
        --main-class Worker -C "$built/classes" .
}

build_redis_worker() {
    if ! grep -q '^HIREDIS_LIBS = -' Makefile; then
        ./config.status --recheck
    fi
    make -s bench/worker-redis
}

# From a copy of the sources, as configure refuses a second build of a tree that is built in place.
build_without_grpc() {
    make -s distdir distdir="$built/sources"
    cp -pRuT "$built/sources" "$built/without-grpc"
    rm -rf "$built/sources"
    if [[ ! -e $built/without-grpc/Makefile ]]; then
        (cd "$built/without-grpc" && ./configure --quiet --without-grpc --disable-static)
    fi
    make -s -C "$built/without-grpc" -j"$(nproc)" tools/leasefence bench/holder
}

for part; do
    case $part in
    etcd)
        "$install_packages" @etcd
        ;;
    go)
        "$install_packages" golang-go golang-etcd-server-dev
        build_go_worker
        ;;
    curator)
        "$install_packages" default-jdk-headless libcurator-recipes-java libzookeeper-java
        build_curator_worker
        ;;
    redis)
        "$install_packages" redis-server libhiredis-dev
        build_redis_worker
        ;;
    gate)
        make -s tests/guard/bench-gate
        ;;
    without-grpc)
        build_without_grpc
        ;;
    *)
        echo "$0: there is no part $part" >&2
        exit 64
        ;;
    esac
done
