"""Shows how well targets are found, for `train` and `evaluate --detect`."""

from shipsight.cli.show import say, table
from shipsight.core.words import count, percent, span
from shipsight.evaluation.results import DetectionEvaluation
from shipsight.model.report import Finding


def show_finding(result: Finding) -> None:
    recall = result.recall
    say(
        f"It finds {recall.found:.0%} of targets (95% interval {span(recall.interval)}), with "
        f"{result.false_alarms_a_photo:.2f} false alarms a photo, at a least score of {result.min_score:.2f}."
    )
    rows = ([item.name, item.targets, percent(item.found), span(item.interval)] for item in result.by_size)
    table(["Size", "Targets", "Found", "Interval"], rows)


def show_detection(result: DetectionEvaluation) -> None:
    for note in result.notes:
        say(note)
    say()
    table(
        [f"{count(result.recall.targets, 'target')} in {count(result.photos, 'photo')}", ""],
        [
            ["AP50, finding", percent(result.ap50, 1)],
            ["mAP50, finding and naming", percent(result.map50, 1)],
            ["mAP50-95", percent(result.map50_95, 1)],
            ["Found and named", percent(result.named, 1)],
        ],
    )
    say()
    show_finding(result)
    say()
    table(
        ["Class", "Targets", "Found", "Interval", "And named", "AP50"],
        [
            [item.name, item.targets, percent(item.found), span(item.interval), percent(item.named), percent(item.ap50)]
            for item in result.per_class
        ],
    )
