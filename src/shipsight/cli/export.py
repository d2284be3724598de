from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import shipsight
from shipsight.cli import options
from shipsight.cli.show import as_json, finish, say, table
from shipsight.core.outputs import check_destination, write_whole
from shipsight.core.progress import Progress
from shipsight.core.words import count, percent
from shipsight.export.results import ExportReport
from shipsight.runtime.onnx_runtime import ONNX_SIGNATURE

Onnx = Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")]


def export(
    model: options.Model,
    out: Onnx,
    int8: Annotated[bool, Option("--int8", help="Quantise, for a smaller and faster file.")] = False,
    finder: options.KeepFinder = True,
    data: Annotated[
        list[Path] | None, Option(metavar="DATA", help="Labelled photos, to measure and recalibrate the export on.")
    ] = None,
    images: options.Images = None,
    json: options.Json = False,
) -> None:
    """Write one ONNX file, from a photo of any size to the answer."""
    check_destination(out, ONNX_SIGNATURE, "export")
    report = shipsight.load(model, device="cpu").export(
        out, int8=int8, finder=finder, data=data, images=images, progress=True
    )
    if json:
        print(as_json(report))
    else:
        _show(report, out)
    finish(report.unreadable)


def _show(report: ExportReport, out: Path) -> None:
    say(f"Saved {out} ({report.megabytes:.1f} MB).")
    if report.left_out:
        say(f"Left out {count(report.left_out, 'photo')} that the model was trained on, or their copies or groups.")
    if report.photos:
        checked = count(report.photos, "drawing" if report.on_drawings else "new photo")
        say(f"It gives the original's label on {percent(report.agreement, 1)} of {checked}.")
    if report.macro_accuracy is None:
        say("Its accuracy has not been measured. For that, give --data photos that the model was not trained on.")
        return
    table(
        ["", "Macro accuracy", "Photos/s"],
        [
            ["Original", percent(report.original_macro_accuracy, 1), f"{report.original_photos_per_second:.1f}"],
            ["Export", percent(report.macro_accuracy, 1), f"{report.photos_per_second:.1f}"],
        ],
    )


def detector(
    out: Onnx,
    name: Annotated[str | None, Argument(metavar="[NAME]", help="A transformers model's name or folder.")] = None,
) -> None:
    """Write the general detector as an ONNX file, for a device with no torch or no network."""
    from shipsight.detection.general import GeneralDetector

    check_destination(out, ONNX_SIGNATURE, "export")
    write_whole(out, GeneralDetector(name, Progress(True)).as_onnx())
    say(f"Saved {out}. Pass it to `watch` or `predict` with --detector.")
