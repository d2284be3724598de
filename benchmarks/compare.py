"""shipsight beside the peer, one after the other, on folders that hold `train-20.csv` and `test.csv`."""

import argparse
import tempfile
from pathlib import Path

from measure import print_table, run, shipsight


def ours(folder, stem, quality, peer_seconds):
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / "model.safetensors"
        train = ("train", folder / f"{stem}.csv", "--out", model, "--quality", quality, "--json")
        report, cold = shipsight(*train, SHIPSIGHT_CACHE=scratch)
        _, warm = shipsight(*train, SHIPSIGHT_CACHE=scratch)
        result, evaluating = shipsight("evaluate", model, folder / "test.csv", "--json")
    return {
        "macro accuracy": f"{100 * result['macro_accuracy']:.1f}",
        "estimate from `train`": f"{100 * report['estimated_macro_accuracy']:.1f}",
        "calibration error, 0 to 1": f"{result['calibration_error']:.3f}",
        "`train`, empty cache": f"{cold:.0f} s",
        "`train`, warm cache": f"{warm:.0f} s",
        "peer ÷ `train`, empty cache": f"{peer_seconds / cold:.1f}×",
        "photos/s, whole `evaluate` command": f"{result['photos'] / evaluating:.1f}",
    }


def compare(folder, stem, qualities, peer_script):
    peer, _ = run(peer_script, folder, stem)
    cells = {
        "peer: macro accuracy": f"{100 * peer['macro_accuracy']:.1f}",
        "peer: training": f"{peer['train_seconds']:.0f} s",
        "peer: photos/s": f"{peer['images_per_second']:.1f}",
    }
    for quality in qualities:
        cells |= {f"{quality}: {key}": cell for key, cell in ours(folder, stem, quality, peer["train_seconds"]).items()}
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--train", default="train-20", help="the training table's name, less .csv")
    parser.add_argument("--quality", nargs="*", default=["fast", "best"])
    parser.add_argument("--peer", default=Path(__file__).with_name("peer.py"), help="another peer script")
    given = parser.parse_args()
    print_table({folder.name: compare(folder, given.train, given.quality, given.peer) for folder in given.folders})
