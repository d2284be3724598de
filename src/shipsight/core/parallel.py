"""An ordered map over threads that reads only a little ahead, so inputs of any length stream."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def cores() -> int:
    neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if under_torchrun() else 1
    return max(1, min((os.process_cpu_count() or 1) // neighbours, 16))


def map_ahead[Item, Result](
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int | None = None,
    initializer: Callable[[], object] | None = None,
    ahead: int = 2,
) -> Iterator[Result]:
    threads = threads or cores()
    pool = ThreadPoolExecutor(threads, initializer=initializer)
    try:
        yield from pool.map(work, items, buffersize=ahead * threads)
    finally:
        pool.shutdown(cancel_futures=True)


def under_torchrun() -> bool:
    return "LOCAL_RANK" in os.environ


def is_first_process() -> bool:
    """Under torchrun, only the first process writes files and reports."""
    return process_rank() == 0


def process_rank() -> int:
    return int(os.environ.get("RANK", 0)) if under_torchrun() else 0


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if under_torchrun() else 1
