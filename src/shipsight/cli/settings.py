"""A method's settings, from a TOML file and flags. The method's own config checks and converts them."""

import tomllib
from pathlib import Path
from typing import Any

from shipsight.core.errors import ShipsightError
from shipsight.core.files import read_text


def read_settings(file: Path | None, assignments: list[str] | None, **flags: object) -> dict[str, Any]:
    """Flags win over the file."""
    try:
        settings = tomllib.loads(read_text(file)) if file else {}
    except tomllib.TOMLDecodeError as error:
        raise ShipsightError(f"{file} is not valid TOML: {error}") from None
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise ShipsightError(f"--set takes KEY=VALUE, not '{assignment}'")
        settings[key.strip().replace("-", "_")] = value.strip()
    return settings | {key: value for key, value in flags.items() if value is not None}
