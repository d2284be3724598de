"""timm architectures, built by name without touching the network."""

from typing import Any

import timm

from shipsight.core.errors import ShipsightError


def build_backbone(name: str, **options: Any) -> Any:
    # `is_model` ignores what follows a dot, and timm would fetch a name with a `source:` prefix.
    if ":" in name or not timm.is_model(name):
        raise ShipsightError(f"'{name}' is not a timm model; names look like resnet50.a1_in1k")
    try:
        return timm.create_model(name, pretrained=False, num_classes=0, **options)
    except RuntimeError as error:
        raise ShipsightError(f"'{name}' is not a timm model: {error}") from None
