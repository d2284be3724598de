"""Means, spreads and paired differences."""

import numpy as np
from pydantic import BaseModel
from scipy import stats

from shipsight.core.results import Unreadable
from shipsight.studies.runs import Outcome


class ArmSummary(BaseModel):
    """Accuracies are macro accuracy on the test photos, as fractions."""

    arm: str
    method: str
    repeats: int  # that finished
    error: str | None = None
    backbone: str = ""
    size: str = ""
    photos: int = 0
    mean: float | None = None
    deviation: float | None = None
    difference: float | None = None  # from the first arm, on the same splits
    difference_low: float | None = None
    difference_high: float | None = None
    train_seconds: float = 0
    photos_per_second: float = 0
    megabytes: float = 0


class StudyResult(BaseModel):
    question: str
    protocol: str
    arms: list[ArmSummary]
    unreadable: list[Unreadable]


def paired_difference(first: dict[int, float], second: dict[int, float]) -> tuple[float | None, ...]:
    """The mean of second less first over the repeats that both finished, and Student's 95% interval."""
    gaps = np.array([second[repeat] - first[repeat] for repeat in sorted(first.keys() & second.keys())])
    if len(gaps) < 2:
        return float(gaps[0]) if len(gaps) else None, None, None
    half = stats.t.ppf(0.975, len(gaps) - 1) * gaps.std(ddof=1) / len(gaps) ** 0.5
    return float(gaps.mean()), float(gaps.mean() - half), float(gaps.mean() + half)


def summarise(by_arm: dict[str, list[Outcome]]) -> list[ArmSummary]:
    scores = {
        arm: {run.repeat: run.macro_accuracy for run in runs if run.macro_accuracy is not None}
        for arm, runs in by_arm.items()
    }
    baseline, summaries = next(iter(scores)), []
    for arm, runs in by_arm.items():
        done, values = [run for run in runs if not run.error], list(scores[arm].values())
        error = next((run.error for run in runs if run.error), None)
        summary = ArmSummary(arm=arm, method=runs[0].method, repeats=len(done), error=error)
        if done:
            summary.backbone, summary.size, summary.photos = done[0].backbone, done[0].size, done[0].photos
            summary.mean, summary.deviation = (
                float(np.mean(values)),
                float(np.std(values, ddof=1)) if done[1:] else None,
            )
            for key in ("train_seconds", "photos_per_second", "megabytes"):
                setattr(summary, key, float(np.mean([getattr(run, key) for run in done])))
        if arm != baseline:
            summary.difference, summary.difference_low, summary.difference_high = paired_difference(
                scores[baseline], scores[arm]
            )
        summaries.append(summary)
    return summaries
