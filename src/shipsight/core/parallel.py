"""An ordered map over threads that reads only a little ahead, so inputs of any length stream."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if under_torchrun() else 1
    return max(1, min((available or 1) // neighbours, 16))


def map_ahead(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int | None = None,
    initializer: Callable[[], object] | None = None,
    ahead: int = 2,
) -> Iterator[Result]:
    threads = threads or cores()
    pool = ThreadPoolExecutor(threads, initializer=initializer)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def under_torchrun() -> bool:
    return "LOCAL_RANK" in os.environ


def is_first_process() -> bool:
    """Under torchrun, only the first process writes files and reports."""
    return process_rank() == 0


def process_rank() -> int:
    return int(os.environ.get("RANK", 0)) if under_torchrun() else 0


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if under_torchrun() else 1
