"""Means, spreads and paired differences."""

import numpy as np
from pydantic import BaseModel
from scipy import stats

from shipsight.core.errors import Unreadable
from shipsight.metrics import Interval, Verdict, paired_change, verdict_on
from shipsight.studies.declaration import Claim, Pick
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
    difference: float | None = None  # from the baseline, on the same splits
    difference_low: float | None = None
    difference_high: float | None = None
    train_seconds: float = 0
    photos_per_second: float = 0
    megabytes: float = 0
    verdict: Verdict | None = None
    gigaflops: float = 0
    loss_deviation: float | None = None  # of the last stage's training loss over the repeats, averaged over its steps


class ClaimSummary(BaseModel):
    arm: str
    against: str
    difference: float
    interval: Interval
    verdict: Verdict


class StudyResult(BaseModel):
    question: str
    protocol: str
    notes: list[str]  # on shared settings that some arms did not get
    baseline: str | None  # the first arm that finished a run
    arms: list[ArmSummary]
    claims: list[ClaimSummary] = []
    unreadable: list[Unreadable]


def paired_difference(first: list[Outcome], second: list[Outcome]) -> tuple[float, Interval] | None:
    """Second less first, over the repeats that both finished.

    Its interval joins two sources of error: that other test photos would give another gap, and that other seeds would.
    """
    pairs = [(np.array(a.tested), np.array(b.tested)) for a in first for b in second if a.repeat == b.repeat]
    if not pairs:
        return None
    repeats = [(b[:, 2] - a[:, 2], a[:, 0], a[:, 1]) for a, b in pairs]
    gaps = [paired_change(*repeat)[0] for repeat in repeats]
    over_seeds = stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps) if gaps[1:] else 0
    # A group is one draw however many repeats tested it. Each repeat's classes weigh alike, as they do in its mean.
    gains, labels, groups = map(np.concatenate, zip(*repeats, strict=True))
    repeat_of = np.repeat(range(len(repeats)), [len(repeat[0]) for repeat in repeats])
    return paired_change(gains, labels * len(repeats) + repeat_of, groups, over_seeds)


def summarise(by_arm: dict[str, list[Outcome]]) -> tuple[str | None, list[ArmSummary]]:
    """The arm that the others are compared with, which is the first that finished a run, and each arm's figures."""
    finished = {arm: [run for run in runs if not run.error] for arm, runs in by_arm.items()}
    baseline, summaries = next((arm for arm in finished if finished[arm]), None), []
    for arm, runs in by_arm.items():
        done, values = finished[arm], [run.macro_accuracy or 0 for run in finished[arm]]
        error = next((run.error for run in runs if run.error), None)
        summary = ArmSummary(arm=arm, method=runs[0].method, repeats=len(done), error=error)
        if done:
            summary.backbone, summary.size, summary.photos = done[0].backbone, done[0].size, done[0].photos
            summary.mean, summary.deviation = (
                float(np.mean(values)),
                float(np.std(values, ddof=1)) if done[1:] else None,
            )
            for key in ("train_seconds", "photos_per_second", "megabytes", "gigaflops"):
                setattr(summary, key, float(np.mean([getattr(run, key) for run in done])))
            summary.loss_deviation = _loss_deviation(done)
        if baseline and arm != baseline and (difference := paired_difference(finished[baseline], done)):
            summary.difference, (summary.difference_low, summary.difference_high) = difference
            summary.verdict = verdict_on(difference[1])
        summaries.append(summary)
    return baseline, summaries


def picked(pick: Pick, by_arm: dict[str, list[Outcome]]) -> list[Outcome]:
    """A tie goes to the first that is named."""
    repeats = zip(*(by_arm[name] for name in pick.among), strict=True)
    best = [max(runs, key=lambda run: (not run.error, run.validation_accuracy or 0)) for runs in repeats]
    return [run.model_copy(update={"arm": pick.name, "maps": [], "history": []}) for run in best]


def judged(claims: list[Claim], by_arm: dict[str, list[Outcome]]) -> list[ClaimSummary]:
    """Those whose arms both finished a repeat."""
    summaries = []
    for claim in claims:
        if found := paired_difference(
            *([run for run in by_arm[arm] if not run.error] for arm in (claim.against, claim.arm))
        ):
            summaries.append(
                ClaimSummary(**dict(claim), difference=found[0], interval=found[1], verdict=verdict_on(found[1]))
            )
    return summaries


def _loss_deviation(runs: list[Outcome]) -> float | None:
    if len(runs) < 2 or not all(run.history for run in runs):
        return None
    curves = []
    for run in runs:  # Splits of whole groups differ a little in size, and so in their steps.
        steps, losses = np.array(
            [(line.step, line.loss) for line in run.history if line.stage == run.history[-1].stage]
        ).T
        curves.append(np.interp(np.linspace(1 / 8, 1, 8), steps / steps[-1], losses))
    return float(np.std(curves, axis=0, ddof=1).mean())
