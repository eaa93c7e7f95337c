"""Showing slow work, on standard error."""

from __future__ import annotations

import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def activity(what: str) -> Iterator[None]:
    """Says what is being done and how long it took. On a terminal, the seconds count up meanwhile."""
    start, done = time.monotonic(), threading.Event()

    def count() -> None:
        while not done.wait(1):
            print(f"\r  {time.monotonic() - start:.0f} s", end="", file=sys.stderr, flush=True)

    print(what, file=sys.stderr, flush=True)
    clock = threading.Thread(target=count if sys.stderr.isatty() else None, daemon=True)
    clock.start()
    try:
        yield
    finally:
        done.set()
        clock.join()
        if sys.stderr.isatty():
            print("\r\033[K", end="", file=sys.stderr)
    print(f"  done in {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)


@contextmanager
def counter(what: str) -> Iterator[Callable[[], None]]:
    """Gives a function that counts, visibly on a terminal."""
    numbers, is_seen = itertools.count(1), sys.stderr.isatty()

    def count() -> None:
        if is_seen:
            print(f"\r\033[K  {what} {next(numbers)}", end="", file=sys.stderr, flush=True)

    try:
        yield count
    finally:
        if is_seen:
            print("\r\033[K", end="", file=sys.stderr)
