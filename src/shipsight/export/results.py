"""What `export` reports."""

from pydantic import BaseModel

from shipsight.core.errors import Unreadable


class ExportReport(BaseModel):
    """The export beside the original. The accuracies are None unless new labelled photos were given."""

    int8: bool
    megabytes: float
    photos: int
    on_drawings: bool
    left_out: int  # photos that the model was trained on, with their groups
    agreement: float | None  # the share of photos with the same label
    macro_accuracy: float | None = None
    original_macro_accuracy: float | None = None
    photos_per_second: float
    original_photos_per_second: float
    unreadable: list[Unreadable] = []
