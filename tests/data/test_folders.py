import os
import shlex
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
    assert dataset.notes[-1].startswith("Left out 1 labelled photo in none of the splits")
    assert len(read_sources([tmp_path, tmp_path / "unknown"]).examples) == 4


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


OURS = "path,label,group,proposed,confidence,worth\n"


def test_classes_that_sound_like_splits_stay_classes(tmp_path):
    names = ["training ship", "test vessel", "tug"]
    make(tmp_path, *(f"{name}/2024/a.jpg" for name in names))
    assert census(read_sources(tmp_path)) == {(None, name): 1 for name in names}


def test_a_table_and_not_the_cameras_folders_gives_the_classes(tmp_path):
    make(tmp_path, "north/a.jpg", "north/b.jpg", "south/a.jpg")
    write(tmp_path / "metadata.csv", f"file_name,label\nnorth/a.jpg,tug\nnorth/b.jpg,ferry\n{tmp_path}/south/a.jpg,tug")
    assert census(read_sources(os.path.relpath(tmp_path))) == {(None, "tug"): 2, (None, "ferry"): 1}


def test_a_competitions_folders_and_entry_are_not_labels(tmp_path):
    make(tmp_path, "train_images/a.jpg", "train_images/b.jpg", "test_images/a.jpg")
    write(tmp_path / "train.csv", "image,label\na.jpg,tug\nb.jpg,ferry")
    write(tmp_path / "sample_submission.csv", "image,label\na.jpg,ferry")
    dataset = read_sources(tmp_path)
    assert census(dataset) == {("train", "tug"): 1, ("train", "ferry"): 1}
    assert {example.path.parent.name for example in dataset.examples} == {"train_images"}
    assert all(phrase in " ".join(dataset.notes) for phrase in ("1 photo with no label", "sample_submission.csv"))


def test_days_are_no_classes_though_only_some_photos_are_confirmed(tmp_path):
    make(tmp_path, "monday/a.jpg", "monday/b.jpg", "tuesday/a.jpg", "wednesday/a.jpg")
    write(
        tmp_path / "labels.csv",
        OURS + "monday/a.jpg,tug,,tug,1,1\nmonday/b.jpg,,,tug,1,1\ntuesday/a.jpg,ferry,,tug,1,1",
    )
    assert census(read_sources(tmp_path)) == {(None, "tug"): 1, (None, "ferry"): 1}


def test_a_confirmed_label_wins_over_its_folder_wherever_the_table_is(tmp_path):
    make(tmp_path, "set/tug/a.jpg", "set/tug/b.jpg", "set/ferry/a.jpg")
    table = write(tmp_path / "t.csv", OURS + "set/tug/a.jpg,launch,,tug,1,1\nset/tug/b.jpg,,,ferry,1,1")
    for sources in (tmp_path / "set", table), (table, tmp_path / "set"):
        assert census(read_sources(sources)) == {(None, name): 1 for name in ("launch", "tug", "ferry")}
    write(tmp_path / "set/t.csv", table.read_text().replace("set/", ""))
    assert census(read_sources(tmp_path / "set")) == {(None, name): 1 for name in ("launch", "tug", "ferry")}


def test_what_watch_wrote_is_no_class_but_its_confirmed_crops_count(tmp_path):
    make(tmp_path, "tug/a.jpg", "ferry/a.jpg", "out/crops/1.jpg", "out/crops/2.jpg")
    write(tmp_path / "out/.shipsight-watch", "")
    write(tmp_path / "out/tracks.csv", "label,unknown_score,crop\nraft,1,crops/2.jpg")
    write(tmp_path / "out/crops/labels.csv", OURS + "1.jpg,launch,,raft,1,1\n2.jpg,,,raft,1,1")
    assert census(read_sources(tmp_path)) == {(None, name): 1 for name in ("launch", "tug", "ferry")}


@pytest.mark.parametrize(
    "tables",
    [
        {"my labels.csv": "path,label\ntug/a.jpg,ferry\nferry/a.jpg,ferry"},
        {"a.csv": "path,label\ntug/a.jpg,red"},
        {"a.csv": "path,label\ntug/a.jpg,tug\nloose.jpg,tug", "b.csv": "path,label\nloose.jpg,ferry"},
    ],
)
def test_where_labels_disagree_the_refusal_gives_a_command_that_works(tmp_path, tables):
    make(tmp_path, "tug/a.jpg", "tug/b.jpg", "ferry/a.jpg", "loose.jpg")
    first, *_ = (write(tmp_path / name, text) for name, text in tables.items())
    with pytest.raises(ShipsightError, match=first.name) as refusal:
        read_sources(tmp_path)
    _, _, source, *_ = shlex.split(str(refusal.value).rpartition(": ")[2])
    assert len(read_sources(source).examples) == first.read_text().count("\n")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("annotations.xml", '<annotations><image name="tug/a.jpg"><box label="tug" xtl="1"/></image></annotations>'),
        ("tug/a.json", '{"shapes": [{"label": "tug"}], "imagePath": "a.jpg"}'),
        ("labels.xls", "old"),
        ("parts.json", '{"train": ["tug/a.jpg"], "test": ["ferry/a.jpg"]}'),
    ],
)
def test_labels_in_a_form_that_is_not_read_are_refused_by_name(tmp_path, name, text):
    make(tmp_path, "tug/a.jpg", "ferry/a.jpg")
    write(tmp_path / name, text)
    with pytest.raises(ShipsightError, match=f"{name} seems to hold labels"):
        read_sources(tmp_path)


@pytest.mark.parametrize("names", [("train_labels.csv", "Labels-TEST.csv"), ("train/labels.csv", "test/labels.csv")])
def test_tables_that_are_named_together_take_the_split_in_their_paths(tmp_path, names):
    tables = [write(tmp_path / name, f"{put(tmp_path / f'{at}.jpg')},tug") for at, name in enumerate(names)]
    assert census(read_sources(tables)) == {("train", "tug"): 1, ("test", "tug"): 1}


def test_a_split_that_cannot_be_read_is_refused_though_the_labels_can(tmp_path):
    make(tmp_path, "a.jpg", "b.jpg")
    write(tmp_path / "labels.csv", "a.jpg,tug\nb.jpg,ferry")
    write(tmp_path / "splits.json", '{"train": ["a"], "test": ["b"]}')
    with pytest.raises(ShipsightError, match=r"splits\.json seems"):
        read_sources(tmp_path)


def test_one_classs_subfolder_and_a_log_of_numbers_change_nothing_else(tmp_path):
    make(tmp_path, "frigate/training/a.jpg", "frigate/b.jpg", "tug/a.jpg")
    write(tmp_path / "tug/positions.txt", "1 45.43 12.33 0.5 0.2")
    assert census(read_sources(tmp_path)) == {("train", "frigate"): 2, ("train", "tug"): 1}


def test_lists_may_give_labels_or_splits_after_a_space(tmp_path):
    make(tmp_path, "flat/a.jpg", "flat/b c.jpg", "sorted/tug/a.jpg", "sorted/ferry/a.jpg")
    write(tmp_path / "flat/train.txt", "a.jpg pilot boat")
    write(tmp_path / "flat/test.txt", "b c.jpg tug")
    write(tmp_path / "sorted/parts.txt", "tug/a.jpg train\nferry/a.jpg test")
    assert census(read_sources(tmp_path / "flat")) == {("train", "pilot boat"): 1, ("test", "tug"): 1}
    assert census(read_sources(tmp_path / "sorted")) == {("train", "tug"): 1, ("test", "ferry"): 1}


def test_a_confirmed_label_never_passes_to_another_runs_crop_of_the_same_name(tmp_path):
    make(tmp_path, "second/track-1.jpg", "second/track-2.jpg")
    write(tmp_path / "first/labels.csv", OURS + "track-1.jpg,raft,,tug,1,1")
    write(tmp_path / "second/labels.csv", OURS + "track-1.jpg,,,tug,1,1\ntrack-2.jpg,tug,,tug,1,1")
    assert census(read_sources(tmp_path)) == {(None, "tug"): 1}
