import numpy as np
import pytest
from helpers import QUICK, as_flags, rows_of, write
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel

import shipsight
from shipsight.studies import runs
from shipsight.studies.declaration import BUILT_IN, Arm, Pick, read_declaration
from shipsight.studies.lettering import fonts_for, numbered
from shipsight.studies.protocol import random_split
from shipsight.studies.summary import paired_difference, picked

OWN = """
question = "Is <b>tuning</b> worth it?"
arms = [
  { name = "frozen", method = "mobile" },
  { name = "=$tuned$", method = "finetune", photos_per_class = 6 },
  { name = "parts", method = "part-rcnn" },
]
"""
TINY = ["--backbone", "resnet18.a1_in1k", "--size", 64, "--epochs", 3, "--repeats", 2]


@given(st.integers(0, 999), st.lists(st.integers(10, 40), min_size=2, max_size=5), st.integers(1, 3))
def test_splits_are_stratified_balanced_and_keep_groups_whole(seed, sizes, burst):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    groups = np.arange(len(labels)) // burst
    split = random_split(labels, groups, seed)
    assert not set(groups[split.train]) & set(groups[split.test])
    assert len(set(np.unique(labels[split.test], return_counts=True)[1])) == 1
    assert np.abs(np.bincount(labels[split.train]) - 0.8 * np.array(sizes)).max() <= burst + 1
    small, large = (split.train_for(Arm(name="a", photos_per_class=each), labels) for each in (2, 4))
    assert set(small) < set(large) <= set(split.train)


def repeats(*wrong, photos=20):
    """Runs on one set of test photos, each with so many wrong."""
    tested = [[(at % 2, at, at >= number) for at in range(photos)] for number in wrong]
    return [runs.Outcome(arm="a", repeat=at, method="m", tested=rows) for at, rows in enumerate(tested)]


def test_a_gap_of_one_photo_is_no_clear_difference_however_often_it_is_repeated():
    gap, interval = paired_difference(repeats(0, 0, 0), repeats(1, 1, 1))
    assert (gap, *interval) == pytest.approx((-0.05, *paired_difference(repeats(0), repeats(1))[1]))
    assert interval[0] < -0.15 < 0.05 < interval[1]
    assert paired_difference(repeats(0, 0), repeats(14, 14))[1][1] < -0.4


def test_with_many_photos_the_interval_is_students_over_seeds():
    first, second = [2000, 3000, 1000], [1000, 100, 1500]
    _, interval = paired_difference(repeats(*first, 7, photos=10_000), repeats(*second, photos=10_000))
    assert interval == pytest.approx(np.array(ttest_rel(first, second).confidence_interval()) / 10_000, abs=1e-3)


def test_names_in_figures_differ_and_are_never_boxes():
    names = ["Arleigh Burke-class destroyer, flight I, at sea", "Arleigh Burke-class destroyer, flight II, at sea"]
    families, missing = fonts_for("tug \u0378")
    assert (families, missing) == (["DejaVu Sans"], {"\u0378"})
    first, second, undrawable = numbered([*names, "\u0378"], missing, 20)
    assert (first != second, len(first) < 25, undrawable) == (True, True, "3")


def test_a_failing_first_arm_loses_no_comparison_and_an_earlier_studys_figures_go(drawings, tmp_path, browser):
    def study(*methods):
        settings = {"backbone": "resnet18.a1_in1k", "size": 64, "epochs": 1}
        return shipsight.study(
            "compare", drawings, tmp_path, methods=methods, settings=settings, own_split=True, repeats=1
        )

    result = study("part-rcnn", "finetune", "mobile")
    assert (result.baseline, [arm.verdict is None for arm in result.arms]) == ("finetune", [True, True, False])
    browser.open(tmp_path / "index.html")
    assert result.arms[2].verdict in browser.text("#arms")
    assert browser.fits()
    study("part-rcnn", "mobile")
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["accuracy.png", "confusions.png"]


@pytest.mark.parametrize("name", [path.stem for path in sorted(BUILT_IN.glob("*.toml"))])
def test_each_built_in_study_has_distinct_valid_arms_under_the_paper_preset(name):
    arms = read_declaration(name, {"preset": "paper"})[0].arms
    assert len({arm.model_dump_json(exclude={"name"}) for arm in arms}) == len(arms) > 2


def test_a_shared_backbone_goes_only_to_methods_that_can_use_it():
    study, (note,) = read_declaration("compare", {"backbone": "resnet18"}, ["zoom-bilinear", "bcnn", "tasn", "ca-res"])
    assert [arm.settings.get("backbone") for arm in study.arms] == [None, None, "resnet18", "resnet18"]
    assert note.startswith("backbone = resnet18 does not apply")
    assert note.endswith(": zoom-bilinear, bcnn.")


def test_a_study_resumes_survives_a_failing_arm_and_reports(run, drawings, tmp_path, monkeypatch, browser):
    out, calls = tmp_path / "out", []
    command = ["study", write(tmp_path / "own.toml", OWN), drawings, "--out", out, *TINY]

    def train(data, path, *, train=runs.train, **options):
        calls.append((options["method"], options["seed"], {example.path for example in data.examples}))
        if len(calls) == 4:
            raise KeyboardInterrupt
        return train(data, path, **options)

    monkeypatch.setattr(runs, "train", train)
    assert run(*command).status == 130
    done = run(*command, "--json")
    assert [call[:2] for call in calls[4:]] == [("part-rcnn", 0), ("mobile", 1), ("finetune", 1), ("part-rcnn", 1)]
    assert calls[1][2] < calls[0][2] == calls[2][2] != calls[5][2]
    frozen, tuned, parts = done.json["arms"]
    assert (done.status, frozen["photos"], tuned["photos"], parts["repeats"]) == (1, 33, 18, 0)
    assert tuned["difference"] == pytest.approx(tuned["mean"] - frozen["mean"])

    assert [row["arm"] for row in rows_of(out / "summary.csv")] == ["frozen", "'=$tuned$", "parts"]
    assert (len(rows_of(out / "runs.csv")), len(rows_of(out / "curves.csv")) > 2) == (6, True)
    assert not list(out.glob("runs/*.safetensors"))
    browser.open(out / "index.html")
    assert browser.text("h1") == "Is <b>tuning</b> worth it?"
    assert "Failed: part-rcnn needs boxes" in browser.text("#arms")
    assert browser.pictures() > len(browser.all(".figure")) == 3


def test_the_datas_own_split_and_draws_per_class(run, drawings, tmp_path):
    flags = ["--own-split", "--methods", "zoom-bilinear", "--per-class", "2,4,99", "--repeats", 1, *as_flags(QUICK)]
    done = run("study", "sample-size", drawings, "--out", tmp_path, *flags)
    assert "30 training photos and 12 test photos" in done.err
    assert [row["photos"] for row in rows_of(tmp_path / "summary.csv")] == ["6", "12", "0"]
    assert "failed: no class has 99" in done.out


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("frieze", {}, "one of attention"),
        ("freeze", {"settings": {"epoch": 1}}, "no arm of this study can use that epoch"),
        ("freeze", {"methods": ["cbp"]}, "--methods is for"),
        ("compare", {"methods": ["cbp", "cbp"]}, "same name"),
        ("margin", {"own_split": True}, "needs data with a train split and a test split"),
    ],
)
def test_refusals(drawings, tmp_path, name, options, cause):
    with pytest.raises(shipsight.ShipsightError, match=cause):
        shipsight.study(name, drawings / "train", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_pick_goes_by_validation_photos_alone():
    def arm(*accuracies):
        return [
            runs.Outcome(arm="a", repeat=at, method="m", tested=[], validation_accuracy=val, macro_accuracy=test)
            for at, (val, test) in enumerate(accuracies)
        ]

    by_arm = {"low": arm((0.9, 0.1), (0.5, 0.8)), "high": arm((0.8, 0.7), (0.6, 0.2))}
    assert [run.macro_accuracy for run in picked(Pick(name="best", among=["low", "high"]), by_arm)] == [0.1, 0.2]


def test_claims_costs_and_contours_are_reported_and_changed_code_makes_new_runs(
    run, drawings, tmp_path, monkeypatch, browser
):
    own = """
    question = "?"
    arms = [{ name = "one", method = "ca-res" }, { name = "two", method = "multi-attention" }]
    picks = [{ name = "better", among = ["one", "two"] }]
    claims = [{ arm = "one", against = "two" }]
    """
    command = [
        "study",
        write(tmp_path / "own.toml", own),
        drawings,
        "--out",
        tmp_path / "out",
        *TINY[:4],
        "--epochs",
        1,
    ]
    result = run(*command, "--repeats", 2, "--json").json
    (one, two, _), (claim,) = result["arms"], result["claims"]
    assert claim["difference"] == pytest.approx(one["mean"] - two["mean"])
    # ResNet-18 takes 3.63 GFLOP at 224², and its last two blocks are 45% of that.
    assert (one["gigaflops"], two["gigaflops"] / one["gigaflops"]) == pytest.approx(
        (3.63 * (64 / 224) ** 2, 1.45), rel=0.03
    )
    assert one["loss_deviation"] > 0
    browser.open(tmp_path / "out/index.html")
    assert claim["verdict"] in browser.text("#claims")
    assert "Contours" in browser.text()

    assert "repeat 1" not in run(*command, "--repeats", 1).err
    monkeypatch.setattr(runs, "code_digest", lambda: "changed")
    assert run(*command, "--repeats", 1).err.count("repeat 1") == 2
    write(tmp_path / "own.toml", own.replace('against = "two"', 'against = "too"'))
    assert run(*command).refused("'too', which is no arm")
