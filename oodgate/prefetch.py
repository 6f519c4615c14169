"""Decoding the next images while the model works on these."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from oodgate.runtime.cores import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD = 32  # `Executor.map` would read all items at once, and keep each result


def prefetched(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, in threads."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(min(usable_cores(), 8))
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > _AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
