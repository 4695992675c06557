"""Results as rows of text, for the terminal, the report, Markdown and LaTeX."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `cholec --help` imports this file
    from cholec.cascade.evaluation import Evaluation
    from cholec.metrics.intervals import Difference
    from search.status.documents import Confirmation, ConfirmedTrial, TrialRow, UseOfTestVideos

STRATEGIES = {
    "baseline": "Baseline",
    "transition": "Transition-based",
    "confidence_uncalibrated": "Confidence-based, not calibrated",
    "confidence": "Confidence-based, calibrated",
    "cascade_one_threshold": "Cascade, one threshold",
    "cascade_per_phase": "Cascade, a threshold for each phase",
    "control_raw_confidence": "Control: raw confidence, own threshold",
    "control_own_logits": "Control: the baseline's own two logits",
    "control_majority": "Control: majority filter",
}
_MARKDOWN_SPECIALS = re.compile(r"([\\`*_<>\[\]|&$~])")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def markdown(self) -> str:
        """Return the table in Markdown, with every cell escaped."""

        def line(cells: Sequence[str]) -> str:
            escaped = [_MARKDOWN_SPECIALS.sub(r"\\\1", cell) for cell in cells]
            return f"| {' | '.join(escaped)} |"

        alignment = "|---" + "|---:" * (len(self.header) - 1) + "|"
        return "\n".join([line(self.header), alignment, *map(line, self.rows)])

    def latex(self) -> str:
        """Return the table in LaTeX, with every cell escaped."""

        def line(cells: Sequence[str]) -> str:
            return " & ".join(cell.translate(_LATEX_ESCAPES) for cell in cells) + r" \\"

        alignment = "l" + "r" * (len(self.header) - 1)
        body = [line(self.header), r"\hline", *map(line, self.rows)]
        return "\n".join([rf"\begin{{tabular}}{{{alignment}}}", *body, r"\end{tabular}"])


def percent(value: float | None, digits: int = 2) -> str:
    """Return the fraction `value` in percent, with so many `digits` after the point, or a dash for None."""
    return "-" if value is None else f"{100 * value:.{digits}f}"


def points(difference: Difference) -> str:
    """Return a paired `difference` in points of accuracy, with its interval if it has one."""
    mean = f"{100 * difference.mean:+.2f}"
    if difference.low is None or difference.high is None:
        return mean
    return f"{mean} [{100 * difference.low:+.2f}, {100 * difference.high:+.2f}]"


def gain_text(difference: Difference) -> str:
    """Return a paired `difference` as a phrase that says what its interval is."""
    interval = "one video gives no interval" if difference.low is None else "95% paired bootstrap interval"
    return f"{points(difference)} points ({interval})"


def video_list(videos: Sequence[str]) -> str:
    """Return the names of a few `videos`, or the number and range of many."""
    return ", ".join(videos) if len(videos) <= 4 else f"{len(videos)} videos, {videos[0]} to {videos[-1]}"


def use_line(use: UseOfTestVideos) -> str:
    """Return one `use` of the test videos as a line."""
    line = f"trial {use.trial} {use.purpose}"
    return line if use.accuracy is None else f"{line}: {percent(use.accuracy)}%"


def paper_tables(evaluation: Evaluation, phases: Sequence[str]) -> list[Table]:
    """Return the cascade paper's three tables from an `evaluation` of a procedure with these `phases`."""
    pairs = [
        [f"{phases[first]} / {phases[first + 1]}", percent(pair.transition), percent(pair.baseline)]
        for first, pair in enumerate(evaluation.pairs)
    ]
    scores = evaluation.strategies
    strategies = [
        [title, percent(scores[name].accuracy), percent(scores[name].transition_share, 1)]
        for name, title in STRATEGIES.items()
    ]
    errors = evaluation.calibration
    calibration = [
        ["Baseline", f"{errors.nll_before:.3f}", f"{errors.ece_before:.3f}"],
        ["Calibrated", f"{errors.nll_after:.3f}", f"{errors.ece_after:.3f}"],
    ]
    pairs_title = "Table 1: two-class accuracy on each pair's samples"
    return [
        Table(pairs_title, ["Pair", "Transition model %", "Baseline %"], pairs),
        Table("Table 2: strategies", ["Strategy", "Accuracy %", "Decided by transitions %"], strategies),
        Table("Table 3: calibration", ["Model", "NLL", "ECE"], calibration),
    ]


def _cascade_cell(row: TrialRow) -> str:
    if not any(row.thresholds):
        return "off"
    return f"{row.buffer_size} / {row.thresholds[0]:g}" if len(set(row.thresholds)) == 1 else "by phase"


def _settings_cell(row: TrialRow) -> str:
    if row.reference:
        return "reference"
    settings = []
    for path, value in row.params.items():
        name = path.rpartition(".")[2]
        if value != row.kind:  # which has a column of its own
            settings.append(f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}")
    return " ".join(settings)


def leaderboard_table(rows: Sequence[TrialRow], title: str) -> Table:
    """Return the complete trials in `rows` as a table with this `title`."""
    cells = [
        [
            str(row.trial),
            row.kind,
            percent(row.objective),
            percent(row.baseline),
            _cascade_cell(row),
            _settings_cell(row),
        ]
        for row in rows
    ]
    return Table(title, ["Trial", "Kind", "Cascade %", "Baseline %", "N / t", "Settings"], cells)


def _confirmed_cells(row: ConfirmedTrial) -> list[str]:
    in_search = [str(row.trial), percent(row.search_objective)]
    if row.seed_luck is None or row.gain is None:
        return [*in_search, "failed", "-", "-", row.error or ""]
    return [*in_search, percent(row.mean), percent(row.sd), f"{100 * row.seed_luck:+.2f}", points(row.gain)]


def confirmation_table(confirmation: Confirmation) -> Table:
    """Return the finalists of `confirmation` as a table, best first."""
    runs = "folds" if confirmation.backbones == "folds" else "fresh seeds"
    header = ["Trial", "In search %", "Mean %", "SD", "Seed luck", "Cascade - baseline [95%]"]
    rows = [_confirmed_cells(row) for row in confirmation.finalists]
    return Table(f"Confirmation on {confirmation.seeds} {runs}", header, rows)
