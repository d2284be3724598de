from json import dumps
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import shipsight
from shipsight.cli import options
from shipsight.cli.predict import check_photos
from shipsight.cli.show import finish, table
from shipsight.core.errors import Unreadable


def similar(
    model: options.Model,
    photo: Annotated[Path, Argument(metavar="PHOTO", help="The vessel to look for.")],
    among: Annotated[list[Path], Option(metavar="PATH...", help="Photos or folders, such as `watch`'s crops.")],
    more: Annotated[list[Path] | None, Argument(hidden=True, metavar="")] = None,  # An option takes only one value.
    top: Annotated[int, Option(min=1, metavar="N", help="How many to list.")] = 10,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Find the photos that are most like one: have we seen this vessel before?"""
    check_photos(paths := among + (more or []))
    results = shipsight.load(model, device=device, progress=True).similar(photo, paths, top=top, progress=True)
    matches = [item for item in results if not isinstance(item, Unreadable)]
    if json:
        print(dumps([item.model_dump() for item in results], indent=2, ensure_ascii=False))
    else:
        table(["Similarity", "Photo"], [[f"{match.similarity:.3f}", match.path] for match in matches])
    finish([item for item in results if isinstance(item, Unreadable)])
