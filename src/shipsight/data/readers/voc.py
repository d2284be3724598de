"""Pascal VOC boxes: an XML file for each photo."""

import re
from pathlib import Path
from xml.etree import ElementTree

from shipsight.core.errors import ShipsightError
from shipsight.core.text import read_bytes
from shipsight.data.examples import LabelledBox
from shipsight.data.readers.boxes import Drawn, add_boxes, box_from, held_out_by_folder, with_background
from shipsight.data.readers.listing import Listing
from shipsight.data.readers.photo_finder import PhotoFinder

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def is_voc(content: bytes) -> bool:
    return bool(re.search(rb"<annotation[\s>]", content[:2000]))


def read_voc(files: list[Path], root: Path, finder: PhotoFinder) -> Listing:
    listing, drawn, by_label_studio = Listing(source=files[0], placed=False), [], False
    # Renaming files leaves <filename> stale, so the XML file's own name is trusted first.
    photos = finder.find_beside(files, root)
    taken = set(photos.values())
    for file in files:
        try:
            tree = ElementTree.fromstring(read_bytes(file))
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise ShipsightError(f"{file} is not valid XML: {error}") from None
        objects, name = [_object(item, file) for item in tree.findall("object")], tree.findtext("filename", "").strip()
        photo = photos.get(file) or (finder.find([name], file).get(name) if name else None)
        if photo and (file in photos or photo not in taken):
            size = [(tree.findtext(f"size/{side}") or "").strip() for side in ("width", "height")]
            recorded = (
                [float(side) for side in size]
                if all(re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?", side) for side in size)
                else ()
            )
            drawn.append(Drawn(photo, recorded, objects, split=held_out_by_folder(file.parent, root)))
        elif objects:
            listing.missing(name or file.stem, str(file))
        by_label_studio |= tree.findtext("source/database") == "MyDatabase"
    return add_boxes(listing, with_background(drawn, finder.photos), "VOC", by_label_studio)


def _object(item: ElementTree.Element, file: Path) -> LabelledBox:
    label = item.findtext("name", "").strip()
    if not label:
        raise ShipsightError(f"{file}: an object has no name")
    return LabelledBox(label, box_from([item.findtext(f"bndbox/{edge}") for edge in _CORNERS], str(file)))
