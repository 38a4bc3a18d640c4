"""Work on all cores, in order and in bounded memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

_MOST_THREADS = 8  # each may hold a whole decoded photo


def core_count() -> int:
    return os.process_cpu_count() or 1


def thread_count() -> int:
    return min(_MOST_THREADS, core_count())


def evenly[T](items: Sequence[T], count: int) -> list[T]:
    """At most `count` of them, spread over all."""
    return [items[at * len(items) // count] for at in range(count)] if len(items) > count else list(items)


def in_threads[T, R](work: Callable[[T], R], items: Iterable[T], threads: int | None = None) -> Iterator[R]:
    """Like `map`. It runs only a little ahead of its reader."""
    threads = threads or thread_count()
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, items, buffersize=3 * threads)
