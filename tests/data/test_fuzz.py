"""Damages valid files at random. A reader must give examples that can be used, or refuse with our own error."""

import json
import re
from contextlib import suppress

import pytest
from helpers import put
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from shipsight import ShipsightError
from shipsight.core.progress import Progress
from shipsight.data.fingerprints import fingerprint_all
from shipsight.data.sources import read_sources
from shipsight.labelling.table import ProposalTable
from shipsight.methods import method_named
from shipsight.model.metadata import Metadata
from shipsight.studies.declaration import read_declaration

COCO = {
    "images": [{"id": 1, "file_name": "images/a.jpg", "width": 120, "height": 80}],
    "categories": [{"id": 2, "name": "tug"}],
    "annotations": [{"image_id": 1, "category_id": 2, "bbox": [5, 6, 40, 30], "iscrowd": 0}],
}
VOC = (
    "<annotation><filename>a.jpg</filename><object><name>tug</name><bndbox>"
    "<xmin>5</xmin><ymin>6</ymin><xmax>45</xmax><ymax>36</ymax></bndbox></object></annotation>"
)
YAML, YOLO = "path: .\ntrain: images\nnames:\n  0: tug\n  1: ferry\n", "0 0.5 0.5 0.4 0.4\n1 0.1 0.1 0.9 0.1 0.5 0.9\n"
CUB = {
    "images.txt": "1 a.jpg",
    "classes.txt": "1 tug",
    "image_class_labels.txt": "1 1",
    "train_test_split.txt": "1 1",
    "bounding_boxes.txt": "1 5 6 40 30",
    "parts/part_locs.txt": "1 2 9 9 1\n1 5 20 20 1",
}
SETS = {
    "table": {"t.csv": "path,label,split,group,xmin,ymin,xmax,ymax\na.jpg,tug,train,1,5,6,45,36\na.jpg,ferry,,,,,,\n"},
    "coco": {"annotations.json": json.dumps(COCO)},
    "voc": {"images/a.xml": VOC},
    "yolo": {"data.yaml": YAML, "labels/a.txt": YOLO},
    "cub": CUB,
}
ODD = ["", "null", "[]", "{}", "[[1]]", '"x"', "-1", "0", "1e999", "1e308", "NaN", "9" * 400, "true", "x" * 300]
ODD += ["\0", '"\\u0000"', '"\\ud800"', "\n", ",", '"', "<", "..", "/", "船", "2001-13-45", "*a", "[" * 700, "²"]


@st.composite
def damaged(draw, text):
    parts = re.findall(r'"[^"]*"|\[[^][{}]*]|[\w.]+|.', text, re.DOTALL)
    places = [at for at, part in enumerate(parts) if len(part) > 1 or part.isalnum()]
    for _ in range(draw(st.integers(1, 2))):
        parts[draw(st.sampled_from(places) | st.integers(0, len(parts) - 1))] = draw(st.sampled_from(ODD))
    return "".join(parts)


@pytest.mark.parametrize("kind", SETS)
def test_data_sets(tmp_path, kind):
    put(tmp_path / "images/a.jpg")

    def read(**changes):
        for name, text in (SETS[kind] | changes).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text, "utf-8")
        dataset = read_sources(tmp_path)
        fingerprint_all(dataset, Progress())
        assert all(example.label.encode() for example in dataset.examples)
        return dataset.examples

    @settings(max_examples=250, phases=[Phase.generate])
    @given(st.data())
    def check(data):
        name = data.draw(st.sampled_from(sorted(SETS[kind])))
        with suppress(ShipsightError):
            read(**{name: data.draw(damaged(SETS[kind][name]))})

    assert "tug" in {example.label for example in read()}
    check()


def test_model_metadata(model, tmp_path):
    @settings(max_examples=600)
    @given(damaged(model.metadata.stored()))
    def check(text):
        with suppress(ShipsightError):
            metadata = Metadata.from_stored(text, tmp_path)
            method_named(metadata.method).configure(metadata.settings)
            assert len(set(metadata.classes)) == len(metadata.classes)
            assert metadata.calibration.threshold(0.5) in metadata.calibration.known_scores
            assert metadata.preprocessing.working_side < 10**5
            assert 0.01 < metadata.framing.aspect < 100

    check()


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        (
            "s.toml",
            'question = "q"\narms = [{ name = "a", method = "bcnn", settings = { size = 64 } }]',
            lambda path: read_declaration(path, {})[0].arms,
        ),
        (
            "t.csv",
            "path,label,group,proposed,confidence,worth\na.jpg,,1,tug,0.5,0.2\n",
            lambda path: ProposalTable(path).merge([]) or ProposalTable(path).rows(),
        ),
    ],
)
def test_our_own_small_formats(tmp_path, name, text, read):
    @settings(max_examples=200)
    @given(damaged(text))
    def check(changed):
        (tmp_path / name).write_text(changed, "utf-8")
        with suppress(ShipsightError):
            read(tmp_path / name)

    (tmp_path / name).write_text(text)
    assert len(read(tmp_path / name)) == 1
    check()
