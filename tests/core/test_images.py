import struct
import zlib

import av
import numpy as np
import pytest
from helpers import blotches, gap, put
from PIL import Image, ImageFile, PngImagePlugin

from shipsight.core.errors import ImageError
from shipsight.core.images import image_size, load_photo

UPRIGHT = blotches(0)
# What a camera stores so that a viewer, obeying the orientation, shows it upright.
STORED = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_90"}
STORED |= {7: "TRANSVERSE", 8: "ROTATE_270"}


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation_is_obeyed_for_pixels_and_boxes(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = put(tmp_path / f"a.{suffix}", UPRIGHT.transpose(Image.Transpose[STORED[orientation]]), exif=exif)
    box = (60, 10, 100, 50)
    assert image_size(path) == UPRIGHT.size
    assert load_photo(path).region == (0, 0, *UPRIGHT.size)
    assert gap(load_photo(path).pixels, UPRIGHT) < 5
    assert gap(load_photo(path, box).pixels, load_photo(UPRIGHT, box).pixels) < 5


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize(("low", "high"), [(1000, 60000), (0, 4095), (7000, 8000)])
def test_sixteen_bit_grey_is_scaled_into_range(tmp_path, suffix, low, high):
    ramp = np.tile(np.linspace(0, 1, 256), (100, 1))
    values = (low + ramp * (high - low)).astype(np.uint16)
    values[0, 0] = 65535
    path = put(tmp_path / f"a.{suffix}", Image.fromarray(values))
    assert gap(load_photo(path).pixels[..., 0], ramp * 255) < 1.5


@pytest.mark.parametrize(
    ("name", "mode", "form"),
    [
        ("a.png", "P", None),
        ("a.jpg", "CMYK", None),
        ("a.png", "RGBA", None),
        ("a.jpg", "RGB", "PNG"),
        *[(f"a.{suffix}", "RGB", None) for suffix in ("JPG", "jpeg", "webp", "bmp", "tif", "avif", "heic")],
    ],
)
def test_modes_and_formats_give_the_rgb_original(tmp_path, name, mode, form):
    image = UPRIGHT.quantize() if mode == "P" else UPRIGHT.convert(mode)
    assert gap(load_photo(put(tmp_path / name, image, format=form)).pixels, image.convert("RGB")) < 8


def test_grey_fills_three_channels(tmp_path):
    grey = UPRIGHT.convert("L")
    assert gap(load_photo(put(tmp_path / "a.png", grey)).pixels, np.dstack([grey] * 3)) == 0


def test_transparent_pixels_show_a_neutral_background(tmp_path):
    assert (load_photo(put(tmp_path / "a.png", Image.new("RGBA", (9, 9), (255, 0, 0, 0)))).pixels == 128).all()


def test_heic_without_its_extra_names_the_extra(tmp_path, monkeypatch):
    path = put(tmp_path / "a.heic")
    Image.init()
    monkeypatch.delitem(Image.OPEN, "HEIF")
    with pytest.raises(ImageError, match="'heic' extra"):
        load_photo(path)


def test_broken_files_are_named_with_their_cause_and_left_alone(tmp_path):
    whole = put(tmp_path / "a.jpg", blotches(0, (600, 400))).read_bytes()
    for content, cause in [(whole[: len(whole) // 2], "truncated"), (b"", "empty"), (b"<!DOCTYPE html>", "HTML")]:
        (tmp_path / "a.jpg").write_bytes(content)
        with pytest.raises(ImageError, match=cause):
            load_photo(tmp_path / "a.jpg")
        assert (tmp_path / "a.jpg").read_bytes() == content


def test_a_48_megapixel_jpeg_is_decoded_small_but_a_small_box_of_it_is_not(tmp_path, monkeypatch):
    path = put(tmp_path / "a.jpg", blotches(0, (8000, 6000)))
    decoded, load = [], ImageFile.ImageFile.load
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda image: decoded.append(image.size) or load(image))
    photo = load_photo(path)
    assert set(decoded) == {(2000, 1500)}
    assert photo.to_original((0.5, 0.5, 1, 1)) == (4000, 3000, 8000, 6000)
    assert load_photo(path, (1000, 1000, 1200, 1100)).pixels.shape == (100, 200, 3)


def test_large_pictures_shrink_alike_in_every_format(tmp_path):
    image = blotches(0, (2801, 901))
    jpeg, png = (load_photo(put(tmp_path / name, image)).pixels for name in ("a.jpg", "a.png"))
    assert gap(jpeg, png) < 2


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 50_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    content = bytearray(put(tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(ImageError, match="160 megapixels"):
        load_photo(tmp_path / "a.png")


def test_arrays_of_any_usual_type_agree():
    pixels = np.asarray(UPRIGHT)
    for array in (pixels, pixels / 255, pixels.astype(np.float32), pixels.astype(int)):
        assert gap(load_photo(array).pixels, pixels) == 0
    with pytest.raises(ImageError, match="channels last"):
        load_photo(pixels.transpose(2, 0, 1))


@pytest.mark.parametrize(("suffix", "codec"), [("png", "png"), ("tif", "tiff"), ("ppm", "ppm")])
def test_twelve_bit_colour_is_stretched_as_grey_is(tmp_path, suffix, codec):
    values = np.asarray(UPRIGHT, np.uint16) * 16
    with av.open(tmp_path / f"a.{suffix}", "w", format="image2") as file:
        stream = file.add_stream(codec, width=120, height=80, pix_fmt="rgb48le" if codec == "tiff" else "rgb48be")
        file.mux([*stream.encode(av.VideoFrame.from_ndarray(values, "rgb48le")), *stream.encode()])
    assert gap(load_photo(tmp_path / f"a.{suffix}").pixels, UPRIGHT) < 1


def test_degrees_are_stretched_whatever_the_season(tmp_path):
    scene = np.tile(np.linspace(0, 10, 256, dtype=np.float32), (9, 1))
    for source in (
        put(tmp_path / "a.tif", Image.fromarray(scene + 8)),
        put(tmp_path / "b.tif", Image.fromarray(scene - 2)),
        scene + 8,
    ):
        assert gap(load_photo(source).pixels[..., 0], 25.5 * scene) < 1


def test_bad_metadata_does_not_condemn_sound_pixels(tmp_path):
    # An orientation, and then a resolution that is stored as text.
    tags = struct.pack("<IHHHIIHHI4sI", 8, 2, 0x0112, 3, 1, 6, 0x011A, 2, 3, b"72", 0)
    turned = put(tmp_path / "a.jpg", UPRIGHT.transpose(Image.Transpose.ROTATE_90), exif=b"Exif\0\0II*\0" + tags)
    notes = PngImagePlugin.PngInfo()
    notes.add_text("History", "saved " * 400_000, zip=True)
    notes.add_text("Title", "boat")
    wordy = put(tmp_path / "a.png", UPRIGHT, pnginfo=notes)
    wordy.write_bytes(wordy.read_bytes().replace(b"boat", b"goat"))
    for path in (turned, wordy, put(tmp_path / "b.png", UPRIGHT, exif=b"Exif\0\0nonsense")):
        assert gap(load_photo(path).pixels, UPRIGHT) < 5


def test_a_heic_preview_does_not_stand_in_for_the_photo(tmp_path):
    path = put(tmp_path / "a.heic", blotches(0, (1050, 700)), thumbnails=[300], enc_params={"preset": "ultrafast"})
    assert gap(Image.fromarray(load_photo(path, side=128).pixels).resize(UPRIGHT.size), UPRIGHT) < 5


def test_strips_join_without_a_seam(monkeypatch):
    image = blotches(0, (701, 503)).convert("RGBA")
    monkeypatch.setattr("shipsight.core.pixels._STRIP_PIXELS", 10_000)
    assert (
        gap(load_photo(image, (3, 5, 700, 502), side=150).pixels, image.convert("RGB").reduce(4, (3, 5, 700, 502))) == 0
    )


def test_a_pngs_orientation_may_follow_its_pixels(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    content, chunk = put(tmp_path / "a.png", UPRIGHT.rotate(90, expand=True)).read_bytes(), b"eXIf" + exif.tobytes()[6:]
    whole = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    (tmp_path / "a.png").write_bytes(content[:-12] + whole + content[-12:])
    assert gap(load_photo(tmp_path / "a.png").pixels, UPRIGHT) == 0
