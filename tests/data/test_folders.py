import unicodedata
from collections import Counter

import pytest
from helpers import put, write

from shipsight.core.errors import ShipsightError
from shipsight.data.sources import read_sources


def make(root, *names):
    for name in names:
        put(root / name, format="JPEG")


def census(dataset):
    return Counter((example.split, example.label) for example in dataset.examples)


def test_clutter_is_neither_images_nor_classes(tmp_path):
    make(tmp_path, "tug/a.JPG", "ferry/a.jpg", "tug/._a.jpg", "__MACOSX/tug/a.jpg", ".ipynb_checkpoints/a.jpg")
    make(tmp_path, "tug/.ipynb_checkpoints/a.jpg")
    for name in (".DS_Store", "tug/Thumbs.db", "notes.txt", "ferry/notes.txt", "papers/notes.txt"):
        write(tmp_path / name, "x")
    assert census(read_sources(tmp_path)) == {(None, "tug"): 1, (None, "ferry"): 1}


@pytest.mark.parametrize("val", ["val", "valid", "Validation"])
def test_splits_are_kept_and_subfolders_belong_to_their_class(tmp_path, val):
    make(
        tmp_path, "Train/tug/2024/a.jpg", "Train/tug/b.jpg", "Train/ferry/a.jpg", f"{val}/tug/a.jpg", "test/yacht/a.jpg"
    )
    (tmp_path / "test/tug").mkdir()
    expected = {("train", "tug"): 2, ("train", "ferry"): 1, ("val", "tug"): 1, ("test", "yacht"): 1}
    assert census(read_sources(tmp_path)) == expected


def test_link_loops_neither_hang_nor_mix_classes(tmp_path):
    make(tmp_path, "tug/a.jpg", "ferry/a.jpg")
    (tmp_path / "tug/self").symlink_to(tmp_path / "tug")
    (tmp_path / "tug/up").symlink_to(tmp_path)
    (tmp_path / "loop").symlink_to(tmp_path)
    assert census(read_sources(tmp_path)) == {(None, "tug"): 1, (None, "ferry"): 1}


def test_names_stay_text_and_spellings_of_one_name_merge(tmp_path):
    composed, decomposed = (unicodedata.normalize(form, "Pétrolier") for form in ("NFC", "NFD"))
    names = ["1", "2", "10", "NA", "None", "货船", composed, "Tug"]
    make(tmp_path, *(f"train/{name}/{photo}.jpg" for name in names for photo in "ab"))
    make(tmp_path, "train/tug /a.jpg", "test/tug/a.jpg", f"test/{decomposed}/a.jpg")
    dataset = read_sources(tmp_path)
    assert {example.label for example in dataset.examples} == set(names)
    assert "Counted 'tug', 'tug ' as the same class as 'Tug'." in dataset.notes


def test_a_mixed_folder_says_what_it_used(tmp_path):
    make(tmp_path, "train/tug/a.jpg", "train/ferry/a.jpg", "test/tug/a.jpg", "unknown/raft/a.jpg")
    write(tmp_path / "few.csv", "path,label\ntrain/tug/a.jpg,tug\n")
    dataset = read_sources(tmp_path)
    assert len(dataset.examples) == 3
    assert dataset.notes[-1].endswith("did not use unknown, few.csv.")


def test_a_test_folder_beside_class_folders_is_not_a_class_but_trains_can_be(tmp_path):
    make(tmp_path, "bus/a.jpg", "train/a.jpg", "test/bus/a.jpg", "val/unlabelled.jpg")
    assert census(read_sources(tmp_path)) == {("train", "bus"): 1, ("train", "train"): 1, ("test", "bus"): 1}


def test_a_photo_that_any_source_holds_out_stays_held_out(tmp_path):
    make(tmp_path, "train/tug/a.jpg", "test/tug/b.jpg")
    table = write(tmp_path / "all.csv", "path,label\ntrain/tug/a.jpg,tug\ntest/tug/b.jpg,tug\n")
    for sources in ([table, tmp_path], [tmp_path / "test", tmp_path / "train"]):
        assert [item.path.name for item in read_sources(sources).examples if item.split == "test"] == ["b.jpg"]
        assert len(read_sources(sources).examples) == 2


def test_flat_folders_take_their_labels_from_tables(tmp_path):
    make(tmp_path, "train/a.jpg", "test/a.jpg")
    write(tmp_path / "train.csv", "image,label\na.jpg,tug\n")
    write(tmp_path / "test.csv", "image,label\na.jpg,ferry\n")
    assert census(read_sources(tmp_path)) == {("train", "tug"): 1, ("test", "ferry"): 1}


def test_the_extra_level_of_an_unzipped_set_is_entered(tmp_path):
    make(tmp_path, "boats-main/train/tug/a.jpg", "boats-main/test/tug/a.jpg")
    assert census(read_sources(tmp_path)) == {("train", "tug"): 1, ("test", "tug"): 1}


def test_unlabelled_photos_are_refused_with_the_fix(tmp_path):
    make(tmp_path, "a.jpg")
    with pytest.raises(ShipsightError, match="a folder named after it"):
        read_sources(tmp_path)
