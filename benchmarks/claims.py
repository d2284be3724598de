"""The papers' claims, for a GPU. Each call stops within `--minutes`; call it again until it prints tables."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from measure import print_table

STUDY = Path(__file__).resolve().with_name("claims.toml")


def together(commands, folder, deadline):
    """The output of each. If time runs out, what was finished or checkpointed is kept."""
    logs = [folder / f"worker-{number}.log" for number in range(len(commands))]
    workers = []
    for command, log in zip(commands, logs, strict=True):
        with log.open("w") as errors, log.with_suffix(".json").open("w") as results:
            arguments = [sys.executable, "-m", "shipsight", *map(str, command)]
            environment = os.environ | {"OMP_NUM_THREADS": "1"}
            workers.append(subprocess.Popen(arguments, cwd=folder, env=environment, stdout=results, stderr=errors))
    try:
        for worker, log in zip(workers, logs, strict=True):
            if worker.wait(max(0, deadline - time.monotonic())):
                sys.exit(f"A worker failed; see {log}.")
    except subprocess.TimeoutExpired:
        sys.exit("Out of time. The same command goes on from here.")
    finally:
        for worker in workers:
            worker.kill()
    return [log.with_suffix(".json").read_text() for log in logs]


def show(results):
    def claim(item):
        low, high = (100 * end for end in item["interval"])
        return f"{100 * item['difference']:+.1f} ({low:+.1f} to {high:+.1f})"

    def arm(item):
        loss = f"loss ± {item['loss_deviation'] or 0:.3f}"
        return f"{100 * item['mean']:.1f} ± {100 * (item['deviation'] or 0):.1f}, {loss}, {item['gigaflops']:.1f} GFLOP"

    print_table(
        {
            name: {f"{item['arm']} against {item['against']}": claim(item) for item in result["claims"]}
            for name, result in results.items()
        }
    )
    print_table({name: {item["arm"]: arm(item) for item in result["arms"]} for name, result in results.items()})
    for name, result in results.items():
        print(f"{name}: {result['protocol']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of benchmark photos")
    parser.add_argument("out", type=Path)
    parser.add_argument("--sets", nargs="*", default=["ships", "warships"])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--workers", type=int, default=7, help="for each set")
    parser.add_argument("--minutes", type=float, default=9.5)
    given = parser.parse_args()
    data, out, deadline = given.data.resolve(), given.out.resolve(), time.monotonic() + 60 * given.minutes
    out.mkdir(parents=True, exist_ok=True)
    if not (out / "branch.safetensors").exists():
        others = [data / name / "train.csv" for name in ("venice", "cars")]
        options = ["--out", "branch.safetensors", "--size", 224, "--epochs", 30, "--set", "imitation_epochs=0"]
        together([["pretrain", *others, *options]], out, deadline)
    studies = [
        [
            "study",
            STUDY,
            data / name / "train.csv",
            data / name / "test.csv",
            "--out",
            name,
            "--repeats",
            given.repeats,
            "--json",
        ]
        for name in given.sets
    ]
    printed = together(studies * given.workers, out, deadline)
    show({name: json.loads(text) for name, text in zip(given.sets, printed, strict=False)})
