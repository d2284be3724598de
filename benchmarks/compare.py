"""shipsight beside the peer, one after the other, on folders that hold `train-20.csv` and `test.csv`."""

import argparse
import tempfile
from pathlib import Path

from measure import print_table, run, shipsight


def compare(folder, stem, quality, peer_script):
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / "model.safetensors"
        train = ("train", folder / f"{stem}.csv", "--out", model, "--quality", quality, "--json")
        report, cold = shipsight(*train, SHIPSIGHT_CACHE=scratch)
        _, warm = shipsight(*train, SHIPSIGHT_CACHE=scratch)
        ours, evaluating = shipsight("evaluate", model, folder / "test.csv", "--json")
    peer, _ = run(peer_script, folder, stem)
    return {
        "Macro accuracy, shipsight": f"{100 * ours['macro_accuracy']:.1f}",
        "Macro accuracy, peer": f"{100 * peer['macro_accuracy']:.1f}",
        "Estimate from `train`": f"{100 * report['estimated_macro_accuracy']:.1f}",
        "`train`, empty cache": f"{cold:.0f} s",
        "`train`, warm cache": f"{warm:.0f} s",
        "Training, peer": f"{peer['train_seconds']:.0f} s",
        "Peer ÷ `train`, empty cache": f"{peer['train_seconds'] / cold:.1f}×",
        "Photos/s, whole `evaluate` command": f"{ours['photos'] / evaluating:.1f}",
        "Photos/s, peer": f"{peer['images_per_second']:.1f}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--train", default="train-20", help="the training table's name, less .csv")
    parser.add_argument("--quality", default="fast")
    parser.add_argument("--peer", default=Path(__file__).with_name("peer.py"), help="another peer script")
    given = parser.parse_args()
    print_table({folder.name: compare(folder, given.train, given.quality, given.peer) for folder in given.folders})
