"""The model file: safetensors, with our metadata as JSON under one key."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from shipsight.core.errors import ShipsightError, first_invalid
from shipsight.core.files import check_writable, write_whole
from shipsight.core.metadata import FORMAT_VERSION, Metadata

if TYPE_CHECKING:
    from torch import Tensor

MODEL_KEY = "shipsight"


def starts_like(path: Path, key: str) -> bool:
    """Whether this is a safetensors file of ours, whole or not. Its JSON header follows an 8-byte length."""
    signature = b'{"__metadata__":{"%s":' % key.encode()
    with path.open("rb") as file:
        return file.read(8 + len(signature))[8:] == signature


def check_destination(path: Path) -> None:
    if path.is_dir():
        raise ShipsightError(f"{path} is a folder; name a file, such as {path / 'model.safetensors'}")
    if path.exists() and not (path.is_file() and starts_like(path, MODEL_KEY)):
        raise ShipsightError(
            f"{path} exists and is not a shipsight model, so it won't be replaced; choose another name"
        )
    check_writable(path)


def write_model(path: Path, metadata: Metadata, tensors: dict[str, "Tensor"]) -> None:
    from safetensors.torch import save

    check_destination(path)
    described = metadata.model_dump_json(exclude={"training": {"seconds", "notes", "unreadable"}})
    content = save({key: tensor.cpu().contiguous() for key, tensor in tensors.items()}, {MODEL_KEY: described})
    write_whole(path, content)


def read_model(path: Path) -> tuple[Metadata, dict[str, "Tensor"]]:
    if not path.is_file():
        raise ShipsightError(f"{path}: {'a folder, not a model file' if path.is_dir() else 'no such model file'}")
    try:
        with safe_open(path, "pt") as file:
            metadata = _parse(path, (file.metadata() or {}).get(MODEL_KEY))
            # Copied, so that the model outlives changes to its file.
            return metadata, {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
    except SafetensorError:
        cause = "is truncated or damaged; copy it again" if starts_like(path, MODEL_KEY) else "is not a shipsight model"
        raise ShipsightError(f"{path} {cause}") from None


def _parse(path: Path, described: str | None) -> Metadata:
    if described is None:
        raise ShipsightError(f"{path} is a safetensors file, but not a shipsight model")
    try:
        version = json.loads(described)["format_version"]
        if version > FORMAT_VERSION:
            raise ShipsightError(f"{path} has format version {version}, newer than this shipsight reads; upgrade it")
        return Metadata.model_validate_json(described)
    except ValidationError as error:
        raise ShipsightError(f"{path} has damaged metadata: {first_invalid(error)}") from None
    except (ValueError, KeyError, TypeError):
        raise ShipsightError(f"{path} has damaged metadata") from None
