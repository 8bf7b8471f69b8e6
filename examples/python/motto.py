#!/usr/bin/env python3
"""Takes the lock "motto", asks for a line, and stores it in etcd if the lock is still held."""

import atexit
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import CDLL, byref, c_char_p, c_int64, c_size_t, c_void_p

lib = CDLL("libleasefence.so.0")
# Without these, ctypes would cut the results down to an int.
lib.lf_last_error.restype = c_char_p
lib.lf_lock_token.restype = c_int64


class LeasefenceError(Exception):
    """A call has failed, and the message says why."""


def check(code: int) -> None:
    """Raises a failure. Use it on the thread that made the call, which has the message."""
    if code != 0:
        raise LeasefenceError(lib.lf_last_error().decode(errors="replace"))


def start_client() -> c_void_p:
    """Gives a client with the environment's settings, which is closed at exit."""
    config, client = c_void_p(), c_void_p()
    check(lib.lf_config_new(byref(config)))
    try:
        check(lib.lf_config_load_env(config))
        check(lib.lf_client_start(config, byref(client)))
    finally:
        lib.lf_config_free(config)
    atexit.register(lib.lf_client_close, client)
    return client


@contextmanager
def hold(client: c_void_p, name: bytes) -> Iterator[int]:
    """Waits for the lock, gives its token, and releases it afterwards."""
    lock = c_void_p()
    check(lib.lf_lock_new(client, name, byref(lock)))
    try:
        # Python handles signals only on its main thread, and not during a C call.
        with ThreadPoolExecutor(1) as pool:
            try:
                pool.submit(lambda: check(lib.lf_lock_acquire(lock, -1))).result()
            except BaseException:
                lib.lf_lock_cancel(lock)
                raise
        yield lib.lf_lock_token(lock)
    finally:
        lib.lf_lock_free(lock)


def main() -> None:
    # By default, SIGTERM would end Python without closing the client.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    client = start_client()
    with hold(client, b"motto") as token:
        text = input(f"Holding with token {token}. New motto: ").encode()
        size = c_size_t(len(text))
        check(lib.lf_kv_put(client, b"motto", c_int64(token), b"motto.text", text, size))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except (EOFError, LeasefenceError) as error:
        sys.exit(f"motto: {error}")
