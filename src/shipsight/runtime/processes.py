"""Shares a job's items among the processes of torchrun, and gathers their results in order."""

from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any

from shipsight.core.parallel import process_count

_A_TURN = 32


def from_all[Item](own: Item, on_cpu: bool) -> list[Item]:
    """Each process's value, by rank. Every process must ask."""
    if process_count() == 1:
        return [own]
    import torch
    from accelerate import PartialState

    # The trainer joins the processes in the same way, and they can be joined only once.
    PartialState(cpu=on_cpu)
    gathered: list[Any] = [None] * process_count()
    torch.distributed.all_gather_object(gathered, own)
    return gathered


def in_turns[Item](own: Iterator[Item], total: int, on_cpu: bool, each: int = _A_TURN) -> Iterator[Item]:
    """All `total` results in order, when each process makes those of every nth item, starting at its rank."""
    if process_count() == 1:
        yield from own
        return
    for _ in range(0, total, each * process_count()):
        for turn in zip_longest(*from_all(list(islice(own, each)), on_cpu)):
            yield from (result for result in turn if result is not None)
