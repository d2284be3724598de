import json

import pytest
from helpers import put, write
from hypothesis import given
from hypothesis import strategies as st

from shipsight.core.errors import ShipsightError
from shipsight.data.sources import read_sources

# On a 120×80 picture. YAML would read the second name as False.
NAMES = ["tug", "no"]
BOXES = [(0, (12, 8, 60, 40)), (1, (60, 40, 108, 72))]
TINY = (0, (0, 0, 3, 40))


def yolo(folder, boxes, split="train"):
    write(folder / "data.yaml", "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [tug, no]")
    put(folder / split / "images/a.jpg")
    put(folder / "train/images/empty.jpg")
    lines = [f"{k} {(a + c) / 240} {(b + d) / 160} {(c - a) / 120} {(d - b) / 80}" for k, (a, b, c, d) in boxes]
    write(folder / split / "labels/a.txt", "\n".join(lines))


def coco(folder, boxes, split="train"):
    put(folder / f"{split}2017/a.jpg")
    content = {
        "images": [{"id": 5, "file_name": "a.jpg"}, {"id": 6, "file_name": "empty.jpg"}],
        "categories": [{"id": 10 + index, "name": name} for index, name in enumerate(NAMES)],
        "annotations": [
            {"image_id": 5, "category_id": 10 + k, "bbox": [a, b, c - a, d - b]} for k, (a, b, c, d) in boxes
        ],
    }
    write(folder / f"annotations/instances_{split}2017.json", json.dumps(content))


def voc(folder, boxes, split="train"):
    put(folder / "JPEGImages/a.jpg")
    put(folder / "JPEGImages/empty.jpg")
    item = (
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    )
    objects = "".join(item.format(NAMES[index], *box) for index, box in boxes)
    write(folder / "Annotations/a.xml", f"<annotation><filename>old name.jpg</filename>{objects}</annotation>")
    write(folder / f"ImageSets/Main/{split}.txt", "a\n")


def found(dataset):
    return [(NAMES.index(item.label), tuple(round(edge) for edge in item.box)) for item in dataset.examples]


@pytest.mark.parametrize("form", [yolo, coco, voc])
def test_each_box_is_an_example_and_what_is_left_out_is_reported(tmp_path, form):
    form(tmp_path, [*BOXES, TINY], "test")
    dataset = read_sources(tmp_path)
    assert found(dataset) == BOXES
    assert {example.split for example in dataset.examples} == {"test"}
    assert "left out 1 box under 8 pixels across and 1 photo with no box" in dataset.notes[0]


corners = st.tuples(st.integers(0, 50), st.integers(0, 30), st.integers(60, 120), st.integers(40, 80))


@pytest.mark.parametrize("form", [yolo, coco, voc])
@given(boxes=st.lists(st.tuples(st.integers(0, 1), corners), min_size=1, unique=True))
def test_any_boxes_come_back_as_written(tmp_path, form, boxes):
    form(tmp_path, boxes)
    assert found(read_sources(tmp_path)) == boxes


def test_polygons_give_their_bounds(tmp_path):
    yolo(tmp_path, [])
    write(tmp_path / "train/labels/a.txt", "0 0.1 0.1 0.5 0.2 0.3 0.5")
    assert found(read_sources(tmp_path / "data.yaml")) == BOXES[:1]


def test_one_split_of_a_yolo_set_can_be_named(tmp_path):
    yolo(tmp_path, BOXES[:1])
    yolo(tmp_path, BOXES[1:], "valid")
    assert found(read_sources(tmp_path / "valid")) == BOXES[1:]


def test_roboflows_coco_layout(tmp_path):
    coco(tmp_path, BOXES)
    (tmp_path / "annotations/instances_train2017.json").rename(tmp_path / "train2017/_annotations.coco.json")
    (tmp_path / "train2017").rename(tmp_path / "valid")
    dataset = read_sources(tmp_path)
    assert (found(dataset), dataset.examples[0].split) == (BOXES, "val")


@pytest.mark.parametrize(
    ("form", "file", "text", "cause"),
    [
        (yolo, "train/labels/a.txt", "7 0.5 0.5 0.2 0.2", "line 1: class 7 has no name"),
        (yolo, "train/labels/a.txt", "0 50 40 20 20", "fractions"),
        (yolo, "train/labels/a.txt", "0 0,5 0,5 0,2 nan", "plain numbers"),
        (yolo, "train/labels/a.txt", "0 0.5", "4 numbers"),
        (yolo, "data.yaml", "names: [", "not valid YAML"),
        (coco, "annotations/instances_train2017.json", '{"categories": [], "bbox": 1}', "images: Field required"),
        (voc, "Annotations/a.xml", "<annotation><bndbox>", "not valid XML"),
    ],
)
def test_bad_annotations_are_refused_with_their_place(tmp_path, form, file, text, cause):
    form(tmp_path, BOXES)
    write(tmp_path / file, text)
    with pytest.raises(ShipsightError, match=cause):
        read_sources(tmp_path)
