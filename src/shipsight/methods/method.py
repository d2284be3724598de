"""What a method consists of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from shipsight.core.errors import ShipsightError, first_invalid
from shipsight.fitting.held_out import HeldOutOutputs
from shipsight.fitting.job import Job
from shipsight.fitting.pretrained import Weights
from shipsight.fitting.settings import Config
from shipsight.nn.networks.base import Network


@dataclass(frozen=True)
class Method[Settings: Config, Net: Network]:
    name: str
    summary: str
    config: type[Settings]
    network: Callable[[Settings, int, Weights], Net]  # from the settings and the number of classes
    fit: Callable[[Net, Settings, Job], HeldOutOutputs]

    def configure(self, settings: Mapping[str, Any]) -> Settings:
        return configured(self.name, self.config, settings)


def configured[Settings: Config](name: str, config: type[Settings], settings: Mapping[str, Any]) -> Settings:
    for key in settings.keys() - config.model_fields.keys():
        close = get_close_matches(key, config.model_fields, 1)
        hint = f"did you mean '{close[0]}'?" if close else f"it has {', '.join(config.model_fields)}"
        raise ShipsightError(f"{name} has no setting '{key}'; {hint}")
    try:
        return config.model_validate(dict(settings))
    except ValidationError as error:
        raise ShipsightError(f"bad setting for {name}: {first_invalid(error)}") from None
