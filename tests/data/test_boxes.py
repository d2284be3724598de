import json
import shlex
import shutil

import pytest
from helpers import put, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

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
    put(folder / f"{split}2017/empty.jpg")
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
    assert "naming leaves out 1 box under 8 pixels across and 1 photo with no box" in " ".join(dataset.notes)
    assert {image.path.name: len(image.objects) for image in dataset.images} == {"a.jpg": 3, "empty.jpg": 0}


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
        (yolo, "classes.txt", "no\ntug", "disagree about the name of class 0"),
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


def edit_coco(folder, change):
    path = folder / "annotations/instances_train2017.json"
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_a_crowd_is_kept_to_be_ignored_unless_every_object_is_one(tmp_path):
    coco(tmp_path, BOXES)
    edit_coco(tmp_path, lambda content: content["annotations"][1].update(iscrowd=1))
    dataset = read_sources(tmp_path)
    assert (found(dataset), dataset.images[0].crowds) == (BOXES[:1], (BOXES[1][1],))
    edit_coco(tmp_path, lambda content: content["annotations"][0].update(iscrowd=1))
    assert found(read_sources(tmp_path)) == BOXES


def test_cvats_default_folder_and_a_panoptic_file(tmp_path):
    coco(tmp_path, BOXES)
    shutil.move(tmp_path / "train2017", tmp_path / "images/default")
    write(tmp_path / "annotations/panoptic.json", '{"categories": [], "annotations": [{"segments_info": []}]}')
    dataset = read_sources(tmp_path)
    assert found(dataset) == BOXES
    assert "panoptic.json" in dataset.notes[-1]


def test_boxes_follow_a_resized_photo_and_a_cropped_one_is_reported(tmp_path):
    coco(tmp_path, [(0, (6, 4, 30, 20))])
    edit_coco(tmp_path, lambda content: content["images"][0].update(width=60, height=40))
    assert found(read_sources(tmp_path)) == BOXES[:1]
    edit_coco(tmp_path, lambda content: content["images"][0].update(width=60, height=60))
    with pytest.raises(ShipsightError, match=r"120×80, but .* 60×60"):
        read_sources(tmp_path)


@pytest.mark.parametrize(
    ("drawn", "by", "upright"),
    [
        ((8, 60, 40, 108), "", (12, 8, 60, 40)),
        ((8, 50, 40, 70), "", (50, 8, 70, 40)),
        ((60, 40, 108, 72), "", (60, 40, 108, 72)),
        ((12, 8, 60, 40), "<source><database>MyDatabase</database></source>", (12, 8, 60, 40)),
    ],
)
def test_a_swapped_size_means_the_stored_photo_unless_the_boxes_or_label_studio_say_otherwise(
    tmp_path, drawn, by, upright
):
    voc(tmp_path, [(0, drawn)])
    exif, file = Image.Exif(), tmp_path / "Annotations/a.xml"
    exif[0x0112] = 6
    put(tmp_path / "JPEGImages/a.jpg", Image.new("RGB", (80, 120)), exif=exif)
    write(file, file.read_text().replace("<object>", f"{by}<size><width>80</width><height>120</height></size><object>"))
    assert found(read_sources(tmp_path)) == [(0, upright)]


def test_voc_is_cut_from_its_own_photo_among_previews_and_namesakes(tmp_path):
    voc(tmp_path, BOXES[:1])
    for day in ("monday", "tuesday"):
        write(tmp_path / f"Annotations/{day}/a.xml", (tmp_path / "Annotations/a.xml").read_text())
        put(tmp_path / f"JPEGImages/{day}/a.jpg")
    put(tmp_path / "AnnotationsVisualization/a.jpg")
    write(tmp_path / "ImageSets/Main/train.txt", "a\nmonday/a")
    write(tmp_path / "ImageSets/Main/test.txt", "tuesday/a.jpg")
    expected = {"JPEGImages": "train", "monday": "train", "tuesday": "test"}
    for source in (tmp_path, tmp_path / "Annotations"):
        assert {item.path.parent.name: item.split for item in read_sources(source).examples} == expected


@pytest.mark.parametrize("points", ["0.9 0.9 0.95 0.95", "0.9 0.9 2 0.95 0.95 0"])
def test_a_poses_points_are_no_part_of_its_box(tmp_path, points):
    yolo(tmp_path, [])
    write(tmp_path / "data.yaml", "train: [train/images/a.jpg]\ntest: images/test\nnames: [tug]\nkpt_shape: [2, 3]")
    write(tmp_path / "train/labels/a.txt", f"0 0.3 0.3 0.4 0.4 {points}")
    for source in (tmp_path, tmp_path / "data.yaml"):
        dataset = read_sources(source)
        assert found(dataset) == BOXES[:1]
        assert "'images/test' were not found" in dataset.notes[0]


def test_each_folder_of_labels_may_have_its_own_order_of_names(tmp_path):
    for split, names in [("train", "tug\nno"), ("val", "no\ntug")]:
        put(tmp_path / f"images/{split}/a.jpg")
        write(tmp_path / f"labels/{split}/a.txt", "0 0.3 0.3 0.4 0.4")
        write(tmp_path / f"labels/{split}/classes.txt", names)
    assert [(item.split, item.label) for item in read_sources(tmp_path).examples] == [("train", "tug"), ("val", "no")]


def test_two_formats_are_one_set_if_they_agree_and_either_can_be_named_if_not(tmp_path):
    voc(tmp_path, BOXES)
    write(tmp_path / "classes.txt", "tug\nno")
    write(tmp_path / "labels/a.txt", "0 0.3 0.3 0.4 0.4\n1 0.7 0.7 0.4 0.4")
    assert found(read_sources(tmp_path)) == BOXES
    write(tmp_path / "labels/a.txt", "0 0.3 0.3 0.4 0.4")
    with pytest.raises(ShipsightError, match="disagree about the boxes") as refusal:
        read_sources(tmp_path)
    assert found(read_sources(shlex.split(str(refusal.value).rpartition(": ")[2])[2])) == BOXES[:1]
    assert found(read_sources(tmp_path / "Annotations/a.xml")) == BOXES
