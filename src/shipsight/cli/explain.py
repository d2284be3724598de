from pathlib import Path
from typing import Annotated

from typer import Option

import shipsight
from shipsight.cli import options
from shipsight.cli.predict import check_photos, show_predictions
from shipsight.cli.show import finish, say
from shipsight.core.errors import Unreadable
from shipsight.core.outputs import check_folder
from shipsight.core.progress import Progress


def explain(
    model: options.Model,
    paths: options.Paths,
    out: options.Folder,
    data: Annotated[
        list[Path] | None, Option(metavar="DATA", help="The training set, to show the most similar photos in it.")
    ] = None,
    images: options.Images = None,
    device: options.Device = "auto",
) -> None:
    """Show what each answer rests on."""
    from shipsight.explanation.explain import explain_images

    check_photos(paths)
    check_folder(out, "explain")
    recognizer = shipsight.load(model, device=device, progress=True)
    made = explain_images(recognizer.model, paths, data, images, out, Progress(True))
    answers = [item if isinstance(item, Unreadable) else item.prediction for item in made]
    show_predictions(answers, recognizer.classes)
    say(f"Open {out / 'index.html'}.")
    finish([answer for answer in answers if isinstance(answer, Unreadable)])
