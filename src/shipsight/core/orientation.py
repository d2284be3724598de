"""EXIF orientation: from the picture as it is stored to the picture as it is shown."""

from typing import NamedTuple

from PIL import ExifTags, Image

from shipsight.core.boxes import Box

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Orientation(NamedTuple):
    tag: int
    stored_size: tuple[int, int]

    @classmethod
    def of(cls, image: Image.Image) -> Orientation:
        # Pillow turns a TIFF itself.
        tag = None if image.format == "TIFF" else exif_of(image).get(ExifTags.Base.Orientation)
        return cls(tag if isinstance(tag, int) and tag in _TURNS else 1, image.size)

    @property
    def size(self) -> tuple[int, int]:
        """Upright."""
        return self.stored_size[::-1] if self.tag > 4 else self.stored_size

    def upright(self, image: Image.Image) -> Image.Image:
        return image.transpose(_TURNS[self.tag]) if self.tag in _TURNS else image

    def to_upright(self, box: Box) -> Box:
        return self._swapped(self._flipped(box))

    def to_stored(self, box: Box) -> Box:
        return self._flipped(self._swapped(box))

    def _flipped(self, box: Box) -> Box:
        (x0, y0, x1, y1), (width, height) = box, self.stored_size
        x0, x1 = (width - x1, width - x0) if self.tag in (2, 3, 7, 8) else (x0, x1)
        y0, y1 = (height - y1, height - y0) if self.tag in (3, 4, 6, 7) else (y0, y1)
        return x0, y0, x1, y1

    def _swapped(self, box: Box) -> Box:
        return (box[1], box[0], box[3], box[2]) if self.tag > 4 else box


def exif_of(image: Image.Image) -> Image.Exif:
    """Empty where it can't be parsed, as that says nothing of the pixels."""
    try:
        # A PNG's own `getexif` decodes the whole picture, in case the tags come after it.
        return Image.Image.getexif(image)
    except Exception:  # The parser raises many types.
        return Image.Exif()
