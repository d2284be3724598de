"""The methods. Adding one takes a file here and an entry in this list."""

from typing import Any

from shipsight.core.errors import ShipsightError
from shipsight.methods.finetune import FINETUNE
from shipsight.methods.inception_bcnn import BCNN, BCNN_I, BCNN_II, INCEPTION, INCEPTION_BCNN
from shipsight.methods.method import Method
from shipsight.methods.multi_attention import CA_RES, MULTI_ATTENTION, SA_RES
from shipsight.methods.zoom_bilinear import ZOOM_BILINEAR

METHODS: list[Method[Any, Any]] = [
    ZOOM_BILINEAR,
    MULTI_ATTENTION,
    CA_RES,
    SA_RES,
    INCEPTION_BCNN,
    BCNN,
    BCNN_I,
    BCNN_II,
    INCEPTION,
    FINETUNE,
]


def method_named(name: str) -> Method[Any, Any]:
    for method in METHODS:
        if method.name == name:
            return method
    raise ShipsightError(f"there is no method '{name}'; choose from {', '.join(method.name for method in METHODS)}")
