"""What the benchmarks share: timing a fresh process, and printing a table for the docs."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

_WATCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.check_call(sys.argv[1:])
print("\\0", time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9)
"""


class Measured(NamedTuple):
    output: bytes
    seconds: float
    gigabytes: float


def measured(*arguments, **environment):
    """Runs Python in a fresh process (Linux)."""
    # The command sets these for itself, so its rivals get them too.
    allocator = {"MALLOC_MMAP_THRESHOLD_": 256 << 20, "MALLOC_TRIM_THRESHOLD_": 1 << 30}
    environment = os.environ | {key: str(value) for key, value in (allocator | environment).items()}
    # A child starts out with its parent's peak memory, so a small process in between does the measuring.
    command = [sys.executable, "-S", "-c", _WATCHER, sys.executable, *map(str, arguments)]
    output, _, figures = subprocess.check_output(command, env=environment).rpartition(b"\0")
    return Measured(output, *map(float, figures.split()))


def run(*arguments, **environment):
    """The JSON that it prints, and the seconds that it took."""
    done = measured(*arguments, **environment)
    return json.loads(done.output), done.seconds


def shipsight(*arguments, **environment):
    return run("-m", "shipsight", *arguments, **environment)


def print_table(columns):
    """`columns` maps each heading to a dict from row name to cell."""
    rows = [["", *columns], ["---"] * (len(columns) + 1)]
    names = dict.fromkeys(name for cells in columns.values() for name in cells)
    rows += [[name, *(cells.get(name, "") for cells in columns.values())] for name in names]
    print("\n".join(f"| {' | '.join(row)} |" for row in rows), flush=True)
