"""A method's settings, from a TOML file and flags. The method's own config checks and converts them."""

from pathlib import Path
from typing import Any

from shipsight.core.errors import ShipsightError
from shipsight.core.text import read_toml


def read_settings(file: Path | None, assignments: list[str] | None, **flags: object) -> dict[str, Any]:
    """Flags win over the file."""
    settings = read_toml(file) if file else {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise ShipsightError(f"--set takes KEY=VALUE, not '{assignment}'")
        key = key.strip().replace("-", "_")
        if key.startswith("finder.") and isinstance(finder := settings.setdefault("finder", {}), dict):
            finder[key.removeprefix("finder.")] = value.strip()
        else:
            settings[key] = value.strip()
    return settings | {key: value for key, value in flags.items() if value is not None}
