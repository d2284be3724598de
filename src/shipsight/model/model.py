"""A trained model, whichever file it came from."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from shipsight.core.errors import ShipsightError
from shipsight.model.exemplars import Exemplars
from shipsight.model.metadata import Metadata
from shipsight.model.training_photos import TrainingPhotos
from shipsight.runtime.base import Runtime
from shipsight.runtime.onnx_runtime import OnnxRuntime

if TYPE_CHECKING:
    from shipsight.model.calibrated_network import CalibratedNetwork
    from shipsight.nn.networks.finder import FinderNetwork


@dataclass(frozen=True)
class Model:
    metadata: Metadata
    runtime: Runtime
    training_photos: TrainingPhotos
    finder: Runtime | None = None  # It gives `boxes`, in fractions, and `scores`.
    exemplars: Exemplars | None = None

    @property
    def classes(self) -> list[str]:
        return self.metadata.classes

    @property
    def is_export(self) -> bool:
        return isinstance(self.runtime, OnnxRuntime)

    @property
    def network(self) -> CalibratedNetwork:
        return _network_of(self.runtime)

    @property
    def finder_network(self) -> FinderNetwork:
        return _network_of(self.finder)

    def thorough(self) -> Model:
        """The same, always zooming, so that all photos' features are of one kind."""
        return replace(self, runtime=self.runtime.thorough())

    def in_torch(self) -> Model:
        """The same, without its quick copy. An export stays as it is."""
        return replace(self, runtime=self.runtime.original(), finder=self.finder and self.finder.original())

    def described(self, **changes: object) -> Model:
        """The same, with other metadata."""
        return replace(self, metadata=self.metadata.model_copy(update=changes))

    def reporting(self, **changes: object) -> Model:
        return self.described(training=self.metadata.training.model_copy(update=changes))


def _network_of(runtime: Any) -> Any:
    if isinstance(runtime, OnnxRuntime):
        raise ShipsightError("this needs the original model file, not its ONNX export")
    return runtime.original().network
