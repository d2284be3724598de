"""Shares work among threads and batches, as suits the device.

A GPU gets batches while threads decode ahead. A CPU gets one picture on each core, which is faster than sharing a batch
between cores and makes a picture's result independent of its neighbours.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import batched

from shipsight.core.parallel import cores, map_ahead

_thread = threading.local()


class Batcher:
    def __init__(self, batch_size: int = 1) -> None:
        self.batch_size = batch_size

    def map[Item, Loaded, Done](
        self, items: Iterable[Item], load: Callable[[Item], Loaded], run: Callable[[list[Loaded]], list[Done]]
    ) -> Iterator[Done]:
        """Streams results in order. Called from a worker, it stays on that worker's core."""
        if getattr(_thread, "is_worker", False):
            yield from (run([load(item)])[0] for item in items)
        elif self.batch_size > 1:
            for batch in batched(map_ahead(load, items), self.batch_size, strict=False):
                yield from run(list(batch))
        else:
            with self._threads() as threads:
                yield from map_ahead(lambda item: run([load(item)])[0], items, threads, self._start_worker)

    def each[Item, Done](self, items: Iterable[Item], work: Callable[[Item], Done]) -> Iterator[Done]:
        """For work that is not batched."""
        return self.map(items, work, lambda done: done)

    def workers(self) -> ThreadPoolExecutor:
        """For work that comes a piece at a time, as requests do."""
        return ThreadPoolExecutor(cores(), initializer=self._start_worker)

    @contextmanager
    def _threads(self) -> Iterator[int]:
        yield cores()

    def _start_worker(self) -> None:
        _thread.is_worker = True
