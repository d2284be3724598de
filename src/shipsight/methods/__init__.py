"""The methods. Adding one takes a file here and an entry in this list."""

from typing import Any

from shipsight.core.errors import ShipsightError
from shipsight.methods.method import Method
from shipsight.methods.zoom_bilinear import ZOOM_BILINEAR

METHODS: list[Method[Any, Any]] = [
    ZOOM_BILINEAR,
]


def method_named(name: str) -> Method[Any, Any]:
    for method in METHODS:
        if method.name == name:
            return method
    raise ShipsightError(f"there is no method '{name}'; choose from {', '.join(method.name for method in METHODS)}")
