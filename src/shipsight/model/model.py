"""A trained model, whichever file it came from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from shipsight.core.errors import ShipsightError
from shipsight.model.metadata import Metadata
from shipsight.model.training_photos import TrainingPhotos
from shipsight.runtime.base import Runtime

if TYPE_CHECKING:
    from shipsight.model.calibrated_network import CalibratedNetwork


@dataclass(frozen=True)
class Model:
    metadata: Metadata
    runtime: Runtime
    training_photos: TrainingPhotos

    @property
    def classes(self) -> list[str]:
        return self.metadata.classes

    @property
    def network(self) -> "CalibratedNetwork":
        if not hasattr(self.runtime, "network"):
            raise ShipsightError("this needs the original model file, not its ONNX export")
        return self.runtime.network
