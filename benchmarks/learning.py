"""What unlabelled photos, well-chosen questions and `--from` are worth, over random draws of labels."""

import argparse
import csv
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from draws import memoise_encoders, write_draw
from fastapi.testclient import TestClient
from measure import print_table

import shipsight
from shipsight.cli import keep_freed_memory
from shipsight.metrics import calibration_error


def key_of(table):
    with table.open() as file:
        return {(table.parent / row["path"]).resolve(): row for row in csv.DictReader(file)}


def pool_of(data, name):
    return [data / name / "train", *[data / "venice-footage/frames"] * (name == "venice")]


def figures(model, folder, prefix):
    key = key_of(folder / "test.csv")
    answers = pd.DataFrame(model.predict(list(key))).assign(truth=[row["label"] for row in key.values()])
    right, bar = answers.label == answers.truth, next((trust.confidence for trust in model.report.trust), None)
    found = {
        "macro accuracy": right.groupby(answers.truth).mean().mean(),
        "estimate": model.report.estimated_macro_accuracy or np.nan,
        "calibration error": calibration_error(answers.confidence.to_numpy(), right.to_numpy()),
        "passed as known": 1 - answers.unknown.mean(),
        "right above the 95% bar": right[answers.confidence >= (bar or 2)].mean(),
    }
    return {f"{prefix}: {name}": 100 * value for name, value in found.items()}


def unlabelled(data, name, each, seed, scratch):
    table = write_draw(scratch / "draw.csv", data / name, each, seed)
    # Nothing is left of `warships/train` after a draw of 20, so its pool has the untaught types too.
    pool = pool_of(data, name) + [data / name / "unknown"] * (name == "warships")
    found = {}
    cars = sorted((data / "cars/train").rglob("*.jpg"))[::3]
    for prefix, footage in {"Alone": (), "Pool": pool, "Cars": cars}.items():
        model = shipsight.train(table, images=data / name, unlabelled=footage, finder=False)
        if not footage or model.report.unlabelled:
            scores = figures(model, data / name, prefix)
        else:  # It used none of them, and is the same model.
            scores = {key.replace("Alone", prefix): value for key, value in found.items() if key.startswith("Alone")}
        found |= scores | {f"{prefix}: photos used": model.report.unlabelled}
    return found


def shuffled(data, name, each, seed, scratch):
    table = write_draw(scratch / "draw.csv", data / name, each, seed, shuffled=True)
    report = shipsight.train(table, images=data / name, unlabelled=pool_of(data, name), finder=False).report
    return {"Estimate": 100 * report.estimated_macro_accuracy, "Chance": 100 / len(report.per_class)}


def extended(data, name, each, seed, scratch):
    """The first model has half of the photos, of all but two classes."""
    table = write_draw(scratch / "draw.csv", data / name, each, seed)
    rows = list(key_of(table).values())
    later = np.random.default_rng(seed).permutation(sorted({row["label"] for row in rows}))[:2]
    is_old = np.array([at % 2 and row["label"] not in later for at, row in enumerate(rows)], bool)

    def trained(mask, **options):
        paths, labels, groups = (
            np.array([row.get(key, "") for row in rows])[mask] for key in ("path", "label", "group")
        )
        return shipsight.train(paths, labels=labels, groups=groups, images=data / name, **options)

    trained(is_old, out=scratch / "old.safetensors")
    added, whole = trained(~is_old, from_model=scratch / "old.safetensors"), trained(is_old | True)
    return figures(added, data / name, "--from") | figures(whole, data / name, "Everything")


def page_for(model, photos, scratch):
    """Serves copies, in one folder. Returns a client, and the true label of each name."""
    (folder := scratch / "photos").mkdir()
    for path in photos:
        shutil.copy2(path, folder / path.name)
    client = TestClient(shipsight.make_app(model, review=folder), "http://localhost")
    while client.get("/review?limit=0").json()["arriving"]:
        pass
    return client, {path.name: row["label"] for path, row in photos.items()}


def questions(data, name, each, seed, scratch, asked=104):
    table = write_draw(scratch / "draw.csv", data / name, each, seed)
    given = {(data / name / row["path"]).resolve() for row in key_of(table).values()}
    photos = key_of(data / name / "train.csv") | key_of(data / "venice-footage/key.csv")
    first = shipsight.train(table, images=data / name)
    client, truth = page_for(first, {path: row for path, row in photos.items() if path not in given}, scratch)
    answered, began = [], time.perf_counter()
    for _ in range(asked):
        (item,) = client.get("/review?limit=1").json()["waiting"]
        client.put(f"/review/{item['id']}", json={"label": truth[item["path"]]})
        answered.append(item["path"])
    found = {"Seconds an answer": (time.perf_counter() - began) / asked}
    at_random = np.random.default_rng(seed).permutation(sorted(truth))[:asked]
    for prefix, names, pool in [
        ("Random", at_random, ()),
        ("Asked", answered, ()),
        ("Asked, pool", answered, scratch / "photos"),
    ]:
        paths, labels = [scratch / "photos" / name for name in names], [truth[name] for name in names]
        model = shipsight.train(paths, labels=labels, from_model=first, unlabelled=pool, finder=False)
        found[f"{prefix}: macro accuracy"] = 100 * model.evaluate(data / name / "test.csv").macro_accuracy
    return found


def sorting(data, name, each, seed, scratch):
    """From no model and no labels. An action is a tap on a photo, an answer, a bulk acceptance or a change of view."""
    client, truth = page_for(None, key_of(data / "venice-footage/key.csv"), scratch)
    labels, actions, view, in_bulk = {}, 0, "one", 0
    right = 0
    while right < 0.97 * len(truth) and len(labels) < len(truth):
        grid = client.get("/review/alike").json()
        if grid["acceptable"] > len(grid["photos"]):
            photos = client.get("/review/acceptable").json()["photos"]
            given, wrong, in_bulk = [(item, item["proposed"]) for item in photos], {}, in_bulk + len(photos)
        else:
            photos, was = grid["photos"] or client.get("/review?limit=1").json()["waiting"], view
            view = "alike" if grid["photos"] else "one"
            ((label, _),) = Counter(truth[item["path"]] for item in photos).most_common(1)
            given = [(item, label) for item in photos if truth[item["path"]] == label]
            wrong = {item["id"]: label for item in photos if truth[item["path"]] != label}
            actions += view != was
        batch = {"labels": {item["id"]: {"label": label} for item, label in given}, "turned_down": wrong}
        client.put("/review", json=batch | {"in_bulk": grid["acceptable"] > len(grid["photos"])}).raise_for_status()
        labels, actions = labels | {item["path"]: label for item, label in given}, actions + 1 + len(wrong)
        right = sum(truth[name] == label for name, label in labels.items())
    return {"Actions": actions, "Right": 100 * right / len(truth), "In bulk": in_bulk, "Wrong": len(labels) - right}


def hulls(data, name, each, seed, scratch):
    key = key_of(data / name / "test.csv")
    vectors, hull = (
        shipsight.train(data / name / "train.csv").embed(list(key)),
        np.array([row["group"] for row in key.values()]),
    )
    nearest = (vectors @ vectors.T - 2 * np.eye(len(key))).argmax(1)
    others = (hull[:, None] == hull).sum(1) - 1
    return {
        "Rank-1 by hull": 100 * (hull[nearest] == hull)[others > 0].mean(),
        "Chance": 100 * (others / (len(key) - 1))[others > 0].mean(),
        "Photos whose hull has another": (others > 0).sum(),
    }


if __name__ == "__main__":
    studies = {study.__name__: study for study in (unlabelled, shuffled, extended, questions, sorting, hulls)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of benchmark photos")
    parser.add_argument("study", choices=studies)
    parser.add_argument("sets", nargs="+", metavar="SET:EACH", help="a set and the photos a class, such as venice:5")
    parser.add_argument("--draws", type=int, default=8)
    given = parser.parse_args()
    keep_freed_memory()
    memoise_encoders()
    for column in given.sets:
        runs = []
        for seed in range(given.draws):
            with tempfile.TemporaryDirectory() as scratch:
                runs.append(studies[given.study](given.data.resolve(), *column.split(":"), seed, Path(scratch)))
        values = {name: [run[name] for run in runs if name in run] for run in runs for name in run}
        print_table({column: {name: f"{np.nanmean(own):.2f} ± {np.nanstd(own):.1f}" for name, own in values.items()}})
