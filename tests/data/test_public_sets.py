import numpy as np
import pytest
from helpers import put, write
from PIL import Image
from scipy.io import savemat

from shipsight.core.errors import ShipsightError
from shipsight.core.images import load_photo
from shipsight.data.sources import read_sources


def listed(folder):
    return [
        (item.path.relative_to(folder).as_posix(), item.label, item.split) for item in read_sources(folder).examples
    ]


def records(fields, *rows):
    return np.array([list(rows)], dtype=[(field, object) for field in fields.split()])


def test_cub_joins_its_lists_on_image_id(tmp_path):
    root = tmp_path / "CUB_200_2011"
    write(root / "images.txt", "1 001.Gull/a.jpg\n2 002.Tern/b.jpg\n")
    write(root / "classes.txt", "1 001.Gull\n2 002.Tern\n")
    write(root / "image_class_labels.txt", "2 2\n1 1\n")
    write(root / "train_test_split.txt", "2 1\n1 0\n")
    assert listed(root) == [
        ("images/001.Gull/a.jpg", "001.Gull", "test"),
        ("images/002.Tern/b.jpg", "002.Tern", "train"),
    ]
    assert len(listed(tmp_path)) == 2
    write(root / "train_test_split.txt", "2 1\n")
    with pytest.raises(ShipsightError, match="lists are damaged"):
        read_sources(root)


def test_aircraft_trains_on_trainval_and_loses_its_banner(tmp_path):
    root = tmp_path / "fgvc-aircraft-2013b/data"
    image = Image.new("RGB", (200, 120), "white")
    image.paste("black", (0, 100, 200, 120))
    for key in ("0034309", "0034310"):
        put(root / f"images/{key}.jpg", image, format="PNG")
    write(root / "images_variant_trainval.txt", "0034309 Cessna 172\n")
    write(root / "images_variant_test.txt", "0034310 F/A-18\n")
    assert listed(root) == [("images/0034309.jpg", "Cessna 172", "train"), ("images/0034310.jpg", "F/A-18", "test")]
    example = read_sources(tmp_path).examples[0]
    pixels = load_photo(example.path, example.region).pixels
    assert (pixels.shape, pixels.min()) == ((100, 200, 3), 255)


NAMES = {"class_names": np.array([["Audi S4", "Ram C/V"]], dtype=object)}


def test_cars_in_the_devkit_layout(tmp_path):
    (tmp_path / "devkit").mkdir()
    savemat(tmp_path / "devkit/cars_meta.mat", NAMES)
    annotations = {"annotations": records("class fname", (2, "1.jpg"), (1, "2.jpg"))}
    savemat(tmp_path / "devkit/cars_train_annos.mat", annotations)
    assert listed(tmp_path) == [("cars_train/1.jpg", "Ram C/V", "train"), ("cars_train/2.jpg", "Audi S4", "train")]
    savemat(tmp_path / "cars_test_annos_withlabels.mat", annotations)
    assert listed(tmp_path)[2:] == [("cars_test/1.jpg", "Ram C/V", "test"), ("cars_test/2.jpg", "Audi S4", "test")]


def test_cars_in_the_single_folder_layout(tmp_path):
    annotations = records("relative_im_path class test", ("car_ims/1.jpg", 1, 0), ("car_ims/2.jpg", 2, 1))
    savemat(tmp_path / "cars_annos.mat", NAMES | {"annotations": annotations})
    assert listed(tmp_path) == [("car_ims/1.jpg", "Audi S4", "train"), ("car_ims/2.jpg", "Ram C/V", "test")]


def test_cars_in_doubled_folders(tmp_path):
    (tmp_path / "car_devkit/devkit").mkdir(parents=True)
    savemat(tmp_path / "car_devkit/devkit/cars_meta.mat", NAMES)
    annotations = {"annotations": records("class fname", (2, "1.jpg"), (1, "2.jpg"))}
    savemat(tmp_path / "car_devkit/devkit/cars_train_annos.mat", annotations)
    for name in ("cars_test/cars_test/1.jpg", "cars_train/cars_train/1.jpg", "cars_train/cars_train/2.jpg"):
        put(tmp_path / name)
    assert [path for path, *_ in listed(tmp_path)] == [f"cars_train/cars_train/{number}.jpg" for number in (1, 2)]
