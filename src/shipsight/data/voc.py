"""Pascal VOC boxes: an XML file per photo, beside it or in `Annotations`."""

from pathlib import Path
from xml.etree import ElementTree

from shipsight.core.errors import ShipsightError
from shipsight.core.files import children, images_under, read_bytes, read_text
from shipsight.data.boxes import BoxCollector
from shipsight.data.examples import Dataset, Example, Split, split_named


def find_voc(folder: Path) -> list[Path]:
    inside = [
        path for path in children(folder) if path.name.lower() in ("annotations", "labels", "images") and path.is_dir()
    ]
    files = [path for place in (folder, *inside) for path in children(place) if path.suffix.lower() == ".xml"]
    return files if any(b"<bndbox" in read_bytes(file) for file in files) else []


def read_voc(folder: Path, files: list[Path], images: Path | None = None) -> Dataset:
    photos = list(images_under(images or folder))
    # Segmentation masks share their photo's stem; the photo's own folder sorts first.
    by_stem = {photo.stem: photo for photo in reversed(photos)}
    by_name = {photo.name: photo for photo in reversed(photos)}
    splits = _image_sets(folder)
    boxes, annotated = BoxCollector(folder), set()
    for file in files:
        try:
            root = ElementTree.fromstring(read_bytes(file))
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise ShipsightError(f"{file} is not valid XML: {error}") from None
        objects = root.findall("object")
        # Renaming files leaves <filename> stale, so the XML file's own name is trusted first.
        name = root.findtext("filename", "").strip()
        photo = by_stem.get(file.stem) or by_name.get(name)
        if objects and photo is None:
            boxes.missing(name or file.stem, file)
            continue
        for item in objects:
            label = item.findtext("name", "").strip()
            if not label:
                raise ShipsightError(f"{file}: an object has no name")
            assert photo is not None
            corners = [item.findtext(f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax")]
            boxes.add(Example(photo, label, splits.get(file.stem)), corners, str(file))
            annotated.add(photo.stem)
    boxes.photos_without_boxes = len(by_stem.keys() - annotated)
    return boxes.finish("VOC")


def _image_sets(folder: Path) -> dict[str, Split]:
    splits: dict[str, Split] = {}
    for name in ("trainval", "train", "val", "test"):
        listing = folder / "ImageSets" / "Main" / f"{name}.txt"
        if listing.is_file() and (split := split_named(name)):
            splits.update({line.strip(): split for line in read_text(listing).splitlines()})
    return splits
