"""The pictures and the page that `explain` writes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from shipsight.core.errors import Unreadable
from shipsight.core.images import Crop
from shipsight.core.outputs import claim_folder, file_name, write_whole
from shipsight.core.progress import Progress
from shipsight.explanation.results import Explanation
from shipsight.reports.pages import thumbnails, write_page
from shipsight.reports.pictures import data_address, encoded, fitted, with_box, with_map

_PHOTOS_IN_PAGE, _CHANNELS_SHOWN = 200, 256
_SIGNATURE = "shipsight explain"


def photo_and_saliency(explanation: Explanation, side: int) -> list[Image.Image]:
    image = fitted(explanation.pixels, side, enlarge=True)
    return [with_box(image, explanation.box), with_map(image, explanation.evidence)]


def write_explanations(folder: Path, made: Iterable[Explanation | Unreadable]) -> Iterator[Explanation | Unreadable]:
    """Passes each on once its picture is written, and ends with the page. Then an earlier run's pictures go."""
    claim_folder(folder, "explain")
    sections: list[dict[str, object]] = []
    unreadable, number = [], 0
    earlier, signed = set(filter(_is_ours, folder.glob("*.png"))), PngInfo()
    signed.add_text("Software", _SIGNATURE)
    for number, item in enumerate(made, 1):
        if isinstance(item, Unreadable):
            unreadable.append(item)
        else:
            name = f"{number:03}-{file_name(Path(item.prediction.path or 'photo').stem)}.png"
            wide = item.pixels.shape[1] > 2 * len(item.pixels)
            pair = np.concatenate([np.asarray(image) for image in photo_and_saliency(item, 640)], axis=int(not wide))
            write_whole(folder / name, encoded(Image.fromarray(pair), "PNG", pnginfo=signed), durable=False)
            earlier.discard(folder / name)
            if len(sections) < _PHOTOS_IN_PAGE:
                sections.append(_section(item))
        yield item
    more = number - len(unreadable) - len(sections)
    write_page(folder / "index.html", "explanations", sections=sections, unreadable=unreadable, more=more)
    for path in earlier:
        path.unlink(missing_ok=True)


def _is_ours(path: Path) -> bool:
    with suppress(OSError, Image.DecompressionBombError), Image.open(path, formats=["PNG"]) as image:
        return image.info.get("Software") == _SIGNATURE
    return False


def _section(item: Explanation) -> dict[str, object]:
    photo, saliency = map(data_address, photo_and_saliency(item, 560))
    small = fitted(item.pixels, 280, enlarge=True)
    neighbours = thumbnails([Crop(neighbour.path, neighbour.region) for neighbour in item.similar], Progress())
    return {
        "prediction": item.prediction,
        "photo": photo,
        "saliency": saliency,
        "attention": {name: data_address(with_map(small, values)) for name, values in item.attention.items()},
        "channels": {name: (len(values), _profile(values)) for name, values in item.channel_weights.items()},
        "similar": list(zip(item.similar, neighbours, strict=True)),
    }


def _profile(weights: np.ndarray) -> list[float]:
    """The weights from strongest to weakest."""
    return np.quantile(weights, np.linspace(1, 0, _CHANNELS_SHOWN)).round(3).tolist()
