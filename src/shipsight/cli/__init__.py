"""The `shipsight` command: parse, call the API, show. Commands import torch only when they run."""

import ctypes
import os
import platform
import sys

import typer

from shipsight.cli.demo import demo
from shipsight.cli.evaluate import evaluate
from shipsight.cli.methods import methods
from shipsight.cli.predict import predict
from shipsight.cli.train import pretrain, train
from shipsight.core.errors import ShipsightError, first_line
from shipsight.core.progress import printable

app = typer.Typer(
    help="Recognise ships and other surface targets from a few labelled photos. Start with `shipsight demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, train, predict, evaluate, methods, pretrain):
    app.command()(command)


def main() -> None:
    keep_freed_memory()
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="shipsight")
    except ShipsightError as error:
        _refuse(str(error))
    except OSError as error:
        _refuse(f"{error.filename}: {first_line(error)}" if error.filename else first_line(error))


def _refuse(cause: str) -> None:
    print(f"shipsight: {printable(cause)}", file=sys.stderr)
    sys.exit(2)


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel at once, so every layer's output would be paged in afresh."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
