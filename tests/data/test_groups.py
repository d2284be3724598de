import shutil

import numpy as np
from helpers import blotches, put
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from shipsight.data.drawings import draw
from shipsight.data.examples import Example
from shipsight.data.fingerprints import fingerprint, sketches_of
from shipsight.data.groups import Grouping, describe_overlaps
from shipsight.data.neighbours import nearest
from shipsight.data.splits import balanced_sample, hold_out
from shipsight.model.training_photos import TrainingPhotos


def grouped(examples):
    grouping = Grouping.of(examples, list(map(fingerprint, examples)))
    return grouping.groups.tolist(), " ".join(describe_overlaps(examples, grouping))


def test_copies_share_a_group_and_other_photos_do_not(tmp_path):
    image = draw("tug", 0)
    paths = [
        put(tmp_path / "original.png", image),
        shutil.copy(tmp_path / "original.png", tmp_path / "same.png"),
        put(tmp_path / "resized.jpg", image.resize((160, 100))),
        put(tmp_path / "mirrored.jpg", ImageOps.mirror(image)),
        put(tmp_path / "recompressed.jpg", image, quality=30),
        put(tmp_path / "other.jpg", draw("tug", 1)),
    ]
    assert grouped([Example(path, "tug") for path in paths])[0] == [0, 0, 0, 0, 0, 1]


def test_a_copy_that_resizing_shifted_by_half_a_pixel_is_found(tmp_path):
    image = draw("frigate", 0, (161, 101))
    ImageDraw.Draw(image).rectangle((120, 70, 150, 90), "white")
    paths = [put(tmp_path / "original.png", image), put(tmp_path / "half.png", image.reduce(2))]
    assert grouped([Example(path, "frigate") for path in paths])[0] == [0, 0]


def test_small_boats_on_one_background_are_not_copies(tmp_path):
    examples = []
    for number in range(6):
        image = blotches(0, (800, 240))
        ImageDraw.Draw(image).rectangle((100 * number + 50, 100, 100 * number + 100, 115), "white")
        examples.append(Example(put(tmp_path / f"{number}.jpg", image), f"class {number % 2}"))
    assert grouped(examples)[0] == list(range(6))


def test_bursts_are_grouped_by_exif_time_or_by_the_time_in_the_name(tmp_path):
    def shot(name, time):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2024:05:01 {time}"
        return put(tmp_path / name, exif=exif)

    paths = [shot("a.jpg", "10:00:59"), shot("b.jpg", "10:01:01"), shot("c.jpg", "10:05:00")]
    paths += [put(tmp_path / f"IMG_20240502_{time}.jpg") for time in ("120000", "120003", "130000")]
    assert grouped([Example(path, "tug") for path in paths])[0] == [0, 0, 1, 2, 2, 3]


def test_consecutive_frames_of_a_moving_boat_are_grouped(tmp_path):
    scene = draw("tug", 0, (400, 200))
    frames = [put(tmp_path / f"tug/frame_{n}.jpg", scene.crop((3 * n, 0, 320 + 3 * n, 200))) for n in range(12)]
    frames.append(put(tmp_path / "tug/frame_12.jpg", draw("tug", 5)))
    others = [Example(put(tmp_path / f"buoy/{seed}.jpg", draw("buoy", seed)), "buoy") for seed in range(3)]
    assert grouped([Example(path, "tug") for path in frames] + others)[0] == [0] * 12 + [1, 2, 3, 4]


def test_boxes_of_one_photo_named_groups_and_augmented_exports_are_grouped(tmp_path):
    photo = put(tmp_path / "a.jpg")
    examples = [Example(photo, "tug", box=(0, 0, 50, 50)), Example(photo, "buoy", box=(60, 20, 110, 70))]
    examples += [Example(put(tmp_path / f"{name}.jpg"), name, group="Maria") for name in ("b", "c")]
    examples += [Example(put(tmp_path / f"7_jpg.rf.{name}.jpg"), "tug") for name in ("ab", "cd")]
    assert grouped(examples)[0] == [0, 0, 1, 1, 2, 2]


def test_two_labels_and_leaks_in_the_users_split_are_reported(tmp_path):
    first, second = (put(tmp_path / name, blotches(0)) for name in ("a.jpg", "b.png"))
    conflict = grouped([Example(first, "tug"), Example(second, "ferry")])[1]
    leak = grouped([Example(first, "tug", "train"), Example(second, "tug", "test")])[1]
    assert ("two labels" in conflict, "split leaks" in conflict) == (True, False)
    assert ("two labels" in leak, "split leaks" in leak) == (False, True)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 25)), min_size=1), st.integers(0, 99))
def test_a_holdout_never_divides_a_group_or_takes_most_of_a_class(pairs, seed):
    labels, groups = np.array(pairs).T
    mask = hold_out(labels, groups, 0.2, seed)
    assert not set(groups[mask]) & set(groups[~mask])
    assert all(mask[labels == label].mean() <= 0.5 for label in set(labels))


def test_a_holdout_takes_its_share_of_each_class():
    labels = np.repeat([0, 1, 2, 3], [100, 20, 2, 1])
    assert np.bincount(labels[hold_out(labels, np.arange(123), 0.2, 0)]).tolist() == [20, 4, 1]


def test_a_balanced_sample_takes_rare_classes_whole():
    labels = np.repeat([0, 1, 2], [100, 5, 1])
    assert np.bincount(labels[balanced_sample(labels, 20)]).tolist() == [14, 5, 1]


def test_a_time_of_saving_makes_no_burst_and_a_groups_spelling_does_not_matter(tmp_path):
    exif = Image.Exif()
    exif[0x0132] = "2024:05:01 10:30:00"
    groups = [None, None, "Anna", "ANNA ", "Berta"]
    examples = [
        Example(put(tmp_path / f"{name}.jpg", exif=exif), "tug", group=group)
        for name, group in zip("abcde", groups, strict=True)
    ]
    assert grouped(examples)[0] == [0, 1, 2, 2, 3]


def test_on_a_fixed_camera_only_a_photos_own_copies_count_as_it(tmp_path):
    random, examples = np.random.default_rng(0), []
    for number in range(30):
        frame, (x, y) = blotches(0, (1920, 1080)), random.integers(100, 1000, 2)
        ImageDraw.Draw(frame).rectangle((x, y, x + random.integers(24, 90), y + 16), ("white", "black")[number % 2])
        examples.append(Example(put(tmp_path / f"{random.integers(10**8)}.jpg", frame), str(number % 2)))
    copy = put(tmp_path / "copy.jpg", Image.open(examples[0].path).resize((1280, 720)), quality=60)
    examples.append(Example(copy, "0"))
    fingerprints = list(map(fingerprint, examples))
    bursts = Grouping.of(examples, fingerprints).bursts
    assert bursts.tolist() == [*range(30), 0]
    known = TrainingPhotos.of(sketches_of(fingerprints[:15]), bursts[:15], np.empty(0))
    assert known.among(fingerprints[1:], bursts[1:]).tolist() == [True] * 14 + [False] * 15 + [True]
    assert not any(known.among([item], bursts[:1])[0] for item in fingerprints[15:30])


def test_the_shortlist_finds_what_comparing_every_pair_finds():
    random = np.random.default_rng(0)
    points = random.normal(0, 20, (2000, 32)) / np.arange(1, 33) ** 0.5
    queries = points[:300] + random.normal(0, 0.6, (300, 32))
    gaps = np.linalg.norm(queries[:, None] - points, axis=2)
    distances, places = nearest(points, queries, 3.5)
    assert np.allclose(distances[:, 0], np.where(gaps.min(1) <= 3.5, gaps.min(1), np.inf))
    assert (places[:, 0] == gaps.argmin(1))[np.isfinite(distances[:, 0])].all()
