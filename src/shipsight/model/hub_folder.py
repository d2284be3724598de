"""A model in the folder that a model hub expects: its file, a config and a card."""

import json
import zlib
from pathlib import Path

from shipsight.core.outputs import claim_folder, write_whole
from shipsight.model.model import Model

MODEL_FILE = "model.safetensors"


def write_folder(folder: Path, model: Model) -> None:
    """A card that its owner has edited stays, and the new one goes beside it."""
    from shipsight.model.model_file import write_model
    from shipsight.reports.pages import render

    metadata = model.metadata
    model.network  # noqa: B018  # An export is refused before anything is written.
    claim_folder(folder, "save")
    write_model(folder / MODEL_FILE, model)
    config = {"library_name": "shipsight", **metadata.model_dump(include={"format_version", "method", "settings"})}
    write_whole(
        folder / "config.json", json.dumps(config | {"id2label": dict(enumerate(model.classes))}, indent=2).encode()
    )
    card, path = render("card", metadata=metadata, report=metadata.training), folder / "README.md"
    is_edited = path.exists() and not _is_as_written(path.read_bytes())
    write_whole(folder / "README.new.md" if is_edited else path, card + _seal(card))


def _seal(card: bytes) -> bytes:
    return f"\n<!-- shipsight {zlib.crc32(card):08x} -->\n".encode()


def _is_as_written(content: bytes) -> bool:
    card = content[: -len(_seal(b""))]
    return content == card + _seal(card)
