"""Whether a new model is better than an old one, on photos that neither saw."""

import numpy as np

from shipsight.core.errors import ShipsightError
from shipsight.data.labels import label_key
from shipsight.evaluation.results import Change, Comparison
from shipsight.evaluation.scoring import Scored
from shipsight.metrics import balancing_weights, paired_change, verdict_on


def compare(new: Scored, old: Scored) -> Comparison:
    shared = new.taught & old.taught
    familiar = ~(new.new & old.new)
    fair = shared & ~familiar
    if not fair.any():
        cause = "one of them was trained on every photo" if shared.any() else "no photo is of a class that both know"
        raise ShipsightError(f"the models can't be compared on this data: {cause}")

    def change(chosen: np.ndarray) -> Change:
        now, before, labels = new.correct[chosen], old.correct[chosen], new.labels[chosen]
        difference, interval = paired_change(now.astype(int) - before, labels, new.groups[chosen])
        return Change(
            photos=len(labels),
            old=np.average(before, weights=balancing_weights(labels)),
            new=np.average(now, weights=balancing_weights(labels)),
            change=difference,
            interval=interval,
            fixed=(now & ~before).sum(),
            broken=(before & ~now).sum(),
        )

    overall = change(fair)
    return Comparison(
        verdict=verdict_on(overall.interval),
        macro_accuracy=overall,
        per_class={new.classes[label]: change(fair & (new.labels == label)) for label in np.unique(new.labels[fair])},
        left_out=(shared & familiar).sum(),
        only_old=_missing_from(new.classes, old.classes),
        only_new=_missing_from(old.classes, new.classes),
    )


def _missing_from(classes: list[str], names: list[str]) -> list[str]:
    keys = set(map(label_key, classes))
    return [name for name in names if label_key(name) not in keys]
