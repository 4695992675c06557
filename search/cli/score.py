"""The command that scores prediction files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import search as api
from search.cli.terminal import Document, JsonOption, Lines, show
from search.report.tables import Table, gain_text, percent, video_list

if TYPE_CHECKING:
    from cholec.metrics.summary import ScoreSummary

_METRICS = ("jaccard", "precision", "recall", "f1")


def summary_table(scores: "ScoreSummary", title: str) -> Table:
    """Lay out the means of `scores` over all their videos, under `title`."""
    delay = scores.transition_delay_seconds
    rows = [
        ["Accuracy %", percent(scores.accuracy)],
        ["  SD over videos", percent(scores.accuracy_sd)],
        ["Pooled accuracy %", percent(scores.pooled_accuracy)],
        ["Jaccard %", percent(scores.jaccard)],
        ["Precision %", percent(scores.precision)],
        ["Recall %", percent(scores.recall)],
        ["F1 %", percent(scores.f1)],
        ["Edit score %", percent(scores.edit_score)],
        ["F1@10 %", percent(scores.f1_at_10)],
        ["F1@25 %", percent(scores.f1_at_25)],
        ["F1@50 %", percent(scores.f1_at_50)],
        ["Transition delay, s", "-" if delay is None else f"{delay:.1f}"],
        ["Missed transitions", str(scores.missed_transitions)],
    ]
    return Table(f"{title}: {scores.protocol}, {video_list(list(scores.videos))}", ["Metric", "Value"], rows)


def _score_view(scores: Document) -> Lines:
    from cholec.metrics.intervals import Difference
    from cholec.metrics.summary import ScoreSummary

    def rows(entries: Document, metrics: tuple[str, ...]) -> list[list[str]]:
        return [[name, *(percent(entry[metric]) for metric in metrics)] for name, entry in entries.items()]

    view: Lines = [
        Table("Videos", ["Video", "Accuracy %", "Edit score %"], rows(scores["videos"], ("accuracy", "edit_score"))),
        Table(
            "Phases", ["Phase", *(f"{metric.capitalize()} %" for metric in _METRICS)], rows(scores["phases"], _METRICS)
        ),
        summary_table(ScoreSummary(**scores), "All videos"),
    ]
    if "against" in scores:
        other = percent(scores["against"]["accuracy"])
        view.append(f"Against the other's {other}%: {gain_text(Difference(**scores['difference']))}.")
    return view


def score(
    predictions: Annotated[Path, Argument(help="A file, or a folder of them.")],
    truth: Annotated[Path, Argument(help="An annotation file, or a folder of them.")],
    protocol: Literal["strict", "relaxed", "relaxed-matlab"] = "strict",
    fps: Annotated[float | None, Option(help="The rate that the predictions' frame column counts in.")] = None,
    truth_fps: Annotated[float | None, Option(help="The same for the truth; default 25.")] = None,
    first_id: Annotated[int | None, Option(help="The predictions' first phase id, 0 or 1.")] = None,
    against: Annotated[Path | None, Option(help="Other predictions, for a paired comparison.")] = None,
    workspace: Annotated[Path | None, Option(hidden=True)] = None,
    as_json: JsonOption = False,
) -> None:
    """Score anybody's prediction files."""
    rates = {"fps": fps, "truth_fps": truth_fps}
    show(
        api.score(predictions, truth, protocol=protocol, first_id=first_id, against=against, **rates),
        _score_view,
        as_json,
    )
