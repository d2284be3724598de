"""The `shipsight` command: parse, call the API, show. Commands import torch only when they run."""

import ctypes
import os
import platform
import sys
from typing import Annotated

import typer

import shipsight
from shipsight.cli.audit import audit
from shipsight.cli.demo import demo
from shipsight.cli.distill import distill
from shipsight.cli.evaluate import evaluate
from shipsight.cli.explain import explain
from shipsight.cli.export import detector, export
from shipsight.cli.methods import methods
from shipsight.cli.predict import predict
from shipsight.cli.serve import serve
from shipsight.cli.similar import similar
from shipsight.cli.study import study
from shipsight.cli.train import pretrain, train
from shipsight.cli.watch import watch
from shipsight.core.errors import ShipsightError, first_line
from shipsight.core.words import printable

_EXTRAS = {"transformers": "best", "av": "video", "cv2": "video", "requests": "video", "paho": "mqtt"}

app = typer.Typer(
    help="Recognise ships and other surface targets from a few labelled photos. Start with `shipsight demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo,
    train,
    predict,
    evaluate,
    explain,
    similar,
    audit,
    export,
    distill,
    watch,
    serve,
    study,
    methods,
    pretrain,
    detector,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"shipsight {shipsight.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    keep_freed_memory()
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="shipsight")
    except ShipsightError as error:
        _refuse(str(error))
    except ImportError as error:
        _refuse(_what_to_install(error))
    except MemoryError:
        _refuse("there is not enough memory for this")
    except OSError as error:
        _refuse(f"{error.filename}: {first_line(error)}" if error.filename else first_line(error))


def _what_to_install(error: ImportError) -> str:
    package = (error.name or "").partition(".")[0]
    if not isinstance(error, ModuleNotFoundError):
        return f"a library failed to load: {first_line(error)}"
    if extra := _EXTRAS.get(package):
        return f"this needs {package}, from the '{extra}' extra; in shipsight's folder, run: pip install '.[{extra}]'"
    return f"this needs {package}, which is not installed; a small installation runs only ONNX files"


def _refuse(cause: str) -> None:
    print(f"shipsight: {printable(cause)}", file=sys.stderr)
    sys.exit(2)


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel at once, so every layer's output would be paged in afresh."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
