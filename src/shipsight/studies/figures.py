"""A study's figures, as PNG files."""

import io
import math

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from shipsight.studies.lettering import fonts_for, numbered
from shipsight.studies.runs import Outcome

_BLUE, _NAMED_CLASSES, _COLUMNS = "#14629e", 30, 4
_CLASS_LETTERS, _ARM_LETTERS = 24, 30
# Users' names are text, never formulas.
_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}


def draw_figures(by_arm: dict[str, list[Outcome]]) -> dict[str, bytes]:
    classes = max((run.classes for runs in by_arm.values() for run in runs), key=len)
    families, missing = fonts_for("".join([*by_arm, *classes]))
    class_labels = numbered(classes, missing, _CLASS_LETTERS)
    finished = {
        label: [run.model_copy(update={"classes": class_labels}) for run in runs if not run.error]
        for label, runs in zip(numbered(list(by_arm), missing, _ARM_LETTERS), by_arm.values(), strict=True)
    }
    drawn = {}
    with matplotlib.rc_context(_STYLE | {"font.family": families}):  # type: ignore[arg-type]
        for name, draw in FIGURES.items():
            if arms := {arm: runs for arm, runs in finished.items() if runs and (runs[0].history or name != "curves")}:
                draw(arms).savefig(content := io.BytesIO(), format="png", dpi=110, bbox_inches="tight")
                drawn[name] = content.getvalue()
    return drawn


def _accuracy(arms: dict[str, list[Outcome]]) -> Figure:
    figure = Figure((7, 0.9 + 0.3 * len(arms)), layout="constrained")
    axes = figure.subplots()
    for row, runs in enumerate(arms.values()):
        values = [100 * (run.macro_accuracy or 0) for run in runs]
        axes.plot(values, [row] * len(values), "o", color=_BLUE, alpha=0.35)
        axes.plot(np.mean(values), row, "|", color=_BLUE, markersize=14, markeredgewidth=2.5)
    axes.set_yticks(range(len(arms)), list(arms))
    axes.set(ylim=(len(arms) - 0.5, -0.5), xlabel="Macro accuracy on test photos, % (dots are repeats, bars are means)")
    axes.grid(alpha=0.25)
    return figure


def _curves(arms: dict[str, list[Outcome]]) -> Figure:
    figure = Figure((11, 3.6 + 0.2 * math.ceil(len(arms) / 4)), layout="constrained")
    panels = {"loss": "Training loss", "val_loss": "Validation loss", "val_macro_accuracy": "Validation macro accuracy"}
    for axes, (key, title) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for number, (arm, runs) in enumerate(arms.items()):
            curves = [_curve(run, key) for run in runs]
            if len(curves[0]):
                steps = curves[0][:, 0]
                values = np.array([np.interp(steps, *curve.T) for curve in curves if len(curve)])
                mean, spread = values.mean(0), values.std(0, ddof=len(values) > 1)
                axes.fill_between(steps, mean - spread, mean + spread, color=f"C{number % 10}", alpha=0.12, linewidth=0)
                axes.plot(steps, mean, color=f"C{number % 10}", linestyle=("-", "--", ":")[number // 10 % 3], label=arm)
        axes.set(title=title, xlabel="Steps, over all stages")
        axes.set_ylim(bottom=0 if "loss" in key else None)
        axes.grid(alpha=0.25)
    lines = figure.axes[0].get_lines()
    figure.legend(lines, list(arms)[: len(lines)], loc="outside lower center", ncols=4, frameon=False)
    return figure


def _curve(run: Outcome, key: str) -> np.ndarray:
    """Steps and values, from the stages that classify."""
    points, finished, stage, last = [], 0, None, 0
    for line in (
        line for line in run.history if line.val_loss is not None or not any(item.val_photos for item in run.history)
    ):
        finished, stage, last = finished + last * (line.stage != stage), line.stage, line.step
        if getattr(line, key) is not None:
            points.append((finished + line.step, getattr(line, key)))
    return np.array(points)


def _confusions(arms: dict[str, list[Outcome]]) -> Figure:
    columns = min(_COLUMNS, len(arms))
    figure = Figure((1.8 + 2.6 * columns, 1.8 + 2.7 * math.ceil(len(arms) / columns)), layout="constrained")
    for number, (arm, runs) in enumerate(arms.items()):
        classes, axes = runs[0].classes, figure.add_subplot(math.ceil(len(arms) / columns), columns, number + 1)
        counts = np.sum([run.confusion_matrix for run in runs], axis=0)
        axes.imshow(np.sqrt(counts / counts.sum(1, keepdims=True).clip(min=1)), cmap="Blues", vmin=0, vmax=1)
        names = classes if len(classes) <= _NAMED_CLASSES else []
        left, bottom = names * (number % columns == 0), names * (number >= len(arms) - columns)
        axes.set_yticks(range(len(left)), left, fontsize=7)
        axes.set_xticks(range(len(bottom)), bottom, fontsize=7, rotation=90)
        axes.set_title(arm)
        for row, column in np.argwhere(counts).tolist() if len(classes) <= _NAMED_CLASSES // 2 else []:
            dark = counts[row, column] > 0.35 * counts[row].sum()
            axes.text(
                column,
                row,
                str(counts[row, column]),
                ha="center",
                va="center",
                fontsize=6,
                color="white" if dark else "black",
            )
    return figure


FIGURES = {"accuracy": _accuracy, "curves": _curves, "confusions": _confusions}
