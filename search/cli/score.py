"""The command that scores prediction files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from search.cli.data import LayoutOption, readings_table
from search.cli.terminal import JsonOption, Lines, show
from search.report.tables import Table, gain_text, percent, video_list

if TYPE_CHECKING:
    from cholec.metrics.summary import ScoreSummary
    from cholec.scoring import Scored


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


def _score_view(scores: "Scored") -> Lines:
    videos = [[name, percent(video.accuracy), percent(video.edit_score)] for name, video in scores.videos.items()]
    phases = []
    for name, phase in scores.phases.items():
        phases.append([name, *map(percent, [phase.jaccard, phase.precision, phase.recall, phase.f1])])
    lines: Lines = [
        readings_table(scores.read),
        Table("Videos", ["Video", "Accuracy %", "Edit score %"], videos),
        Table("Phases", ["Phase", "Jaccard %", "Precision %", "Recall %", "F1 %"], phases),
        summary_table(scores, "All videos"),
    ]
    if scores.against and scores.difference:
        other = percent(scores.against.accuracy)
        lines.append(f"Against the other's {other}%: {gain_text(scores.difference)}.")
    return [*lines, *scores.notes]


def score(
    predictions: Annotated[Path, Argument(help="A file, or a folder of them.")],
    truth: Annotated[Path, Argument(help="An annotation file, or a folder of them.")],
    protocol: Literal["strict", "relaxed", "relaxed-matlab"] = "strict",
    fps: Annotated[float | None, Option(help="The rate that the predictions' frame column counts in.")] = None,
    truth_fps: Annotated[float | None, Option(help="The same for the truth; default 25.")] = None,
    first_id: Annotated[int | None, Option(help="The predictions' first phase id, 0 or 1.")] = None,
    truth_first_id: Annotated[int | None, Option(help="The same for the truth.")] = None,
    form: Annotated[
        str | None, Option(help="How the predictions are written: '{phase: output, unit: seconds}'.")
    ] = None,
    truth_form: Annotated[str | None, Option(help="The same for the truth.")] = None,
    layout: LayoutOption = None,
    against: Annotated[Path | None, Option(help="Other predictions, for a paired comparison.")] = None,
    against_form: Annotated[str | None, Option(help="How those are written; default as --form.")] = None,
    workspace: Annotated[Path | None, Option(hidden=True)] = None,
    as_json: JsonOption = False,
) -> None:
    """Score anybody's prediction files."""
    from cholec import scoring
    from cholec.files.reading import parse_yaml

    scores = scoring.score(
        predictions,
        truth,
        protocol=protocol,
        fps=fps,
        truth_fps=truth_fps,
        first_id=first_id,
        truth_first_id=truth_first_id,
        form=parse_yaml(form or "", "--form"),
        truth_form=parse_yaml(truth_form or "", "--truth-form"),
        layout=layout,
        against=against,
        against_form=parse_yaml(against_form or "", "--against-form"),
    )
    show(scores, _score_view, as_json)
