"""What the benchmarks share: timing a fresh process, and printing a table for the docs."""

import json
import os
import subprocess
import sys
from time import perf_counter


def run(*arguments, **environment):
    """Runs Python, and returns the JSON that it prints and the seconds that it took."""
    # The command sets these for itself, so its rivals get them too.
    allocator = {"MALLOC_MMAP_THRESHOLD_": 256 << 20, "MALLOC_TRIM_THRESHOLD_": 1 << 30}
    environment = os.environ | {key: str(value) for key, value in (allocator | environment).items()}
    began = perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout), perf_counter() - began


def shipsight(*arguments, **environment):
    return run("-m", "shipsight", *arguments, **environment)


def print_table(columns):
    """`columns` maps each heading to a dict from row name to cell."""
    rows = [["", *columns], ["---"] * (len(columns) + 1)]
    names = dict.fromkeys(name for cells in columns.values() for name in cells)
    rows += [[name, *(cells.get(name, "") for cells in columns.values())] for name in names]
    print("\n".join(f"| {' | '.join(row)} |" for row in rows), flush=True)
