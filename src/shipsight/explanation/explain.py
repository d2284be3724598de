"""From photos to explanations."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from shipsight.core.errors import Unreadable
from shipsight.core.files import StrPath
from shipsight.core.images import Crop
from shipsight.core.inputs import Images, crops_of
from shipsight.core.progress import Progress
from shipsight.data.examples import Sources
from shipsight.explanation.gallery import Gallery
from shipsight.explanation.maps import as_map, extent_of, occlusion_map
from shipsight.explanation.page import write_explanations
from shipsight.explanation.results import Explanation
from shipsight.inference.predict import Classified, classify
from shipsight.model.model import Model
from shipsight.reports.pictures import fitted

_SHOWN_SIDE = 800


def explain_images(
    model: Model,
    images: Images,
    data: Sources | None,
    data_images: StrPath | None,
    out: StrPath | None,
    progress: Progress,
) -> Iterator[Explanation | Unreadable]:
    """`data` is the training set, and `out` a folder for pictures and a page."""
    crops, total = crops_of(images, progress.visible)
    gallery = Gallery(data, data_images, model.training_photos, progress) if data else None
    made = progress.track(explain(model, crops, gallery), "Explaining", total)
    return write_explanations(Path(out), made) if out else made


def explain(model: Model, crops: Iterable[Crop], gallery: Gallery | None = None) -> Iterator[Explanation | Unreadable]:
    for item in classify(model, crops, inspect=True):
        yield item if isinstance(item, Unreadable) else _explanation(model, item, gallery)


def _explanation(model: Model, item: Classified, gallery: Gallery | None) -> Explanation:
    pixels, outputs, found = item.photo.pixels, item.outputs, item.classification
    saliency = (
        as_map(outputs["saliency"]) if "saliency" in outputs else occlusion_map(model, pixels, found.probabilities)
    )
    return Explanation(
        item.prediction,
        np.asarray(fitted(pixels, _SHOWN_SIDE)),
        found.box or extent_of(saliency),
        saliency,
        {name: as_map(values) for name, values in outputs.get("attention", {}).items()},
        outputs.get("channel_weights", {}),
        gallery.most_like(outputs.get("similarity")) if gallery else [],
    )
