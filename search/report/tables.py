"""The cascade paper's three tables as rows of text, for the terminal, the report, Markdown and LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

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
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}


def percent(value: float | None, digits: int = 2) -> str:
    return "-" if value is None else f"{100 * value:.{digits}f}"


def points(difference: dict[str, float | None]) -> str:
    """A paired difference, in points of accuracy."""
    mean, low, high = (
        None if difference[key] is None else 100 * (difference[key] or 0) for key in ("mean", "low", "high")
    )
    return f"{mean:+.2f}" + ("" if low is None else f" [{low:+.2f}, {high:+.2f}]")


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return "| " + " | ".join(re.sub(r"([\\`*_<>\[\]|&$~])", r"\\\1", cell) for cell in cells) + " |"

        return "\n".join([line(self.header), "|---" + "|---:" * (len(self.header) - 1) + "|", *map(line, self.rows)])

    def latex(self) -> str:
        def line(cells: Sequence[str]) -> str:
            escaped = (
                re.sub(r"[\\~^<>|\[\]*&%$#_{}]", lambda m: _LATEX.get(m[0], "\\" + m[0]), cell) for cell in cells
            )
            return " & ".join(escaped) + r" \\"

        begin = rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"
        return "\n".join([begin, line(self.header), r"\hline", *map(line, self.rows), r"\end{tabular}"])


def paper_tables(evaluation: dict[str, Any], phases: Sequence[str]) -> list[Table]:
    """From a dumped `Evaluation`."""
    pairs = [
        [f"{phases[i]} / {phases[i + 1]}", percent(pair["transition"]), percent(pair["baseline"])]
        for i, pair in enumerate(evaluation["pairs"])
    ]
    scores = evaluation["strategies"]
    strategies = [
        [title, percent(scores[name]["accuracy"]), percent(scores[name]["transition_share"], 1)]
        for name, title in STRATEGIES.items()
    ]
    calibration = [
        [title, *(f"{evaluation['calibration'][f'{metric}_{when}']:.3f}" for metric in ("nll", "ece"))]
        for title, when in (("Baseline", "before"), ("Calibrated", "after"))
    ]
    return [
        Table(
            "Table 1: two-class accuracy on each pair's samples", ["Pair", "Transition model %", "Baseline %"], pairs
        ),
        Table("Table 2: strategies", ["Strategy", "Accuracy %", "Decided by transitions %"], strategies),
        Table("Table 3: calibration", ["Model", "NLL", "ECE"], calibration),
    ]


def leaderboard_table(rows: list[dict[str, Any]], title: str) -> Table:
    def cells(row: dict[str, Any]) -> list[str]:
        thresholds = set(row["thresholds"])
        cascade = f"{row['buffer_size']} / {max(thresholds):g}" if len(thresholds) == 1 else "by phase"
        settings = [(name.rpartition(".")[2], value) for name, value in row["params"].items() if value != row["kind"]]
        drawn = " ".join(
            f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}" for name, value in settings
        )
        return [
            str(row["trial"]),
            row["kind"],
            percent(row["objective"]),
            percent(row["baseline"]),
            cascade if any(thresholds) else "off",
            "reference" if row["reference"] else drawn,
        ]

    return Table(title, ["Trial", "Kind", "Cascade %", "Baseline %", "N / t", "Settings"], list(map(cells, rows)))


def confirmation_table(confirmation: dict[str, Any]) -> Table:
    def cells(row: dict[str, Any]) -> list[str]:
        first = [str(row["trial"]), percent(row["search_objective"])]
        if row["mean"] is None:
            return [*first, "failed", "-", "-", row["error"]]
        return [*first, percent(row["mean"]), percent(row["sd"]), f"{100 * row['seed_luck']:+.2f}", points(row["gain"])]

    runs = "folds" if confirmation["backbones"] == "folds" else "fresh seeds"
    header = ["Trial", "In search %", "Mean %", "SD", "Seed luck", "Cascade - baseline [95%]"]
    return Table(f"Confirmation on {confirmation['seeds']} {runs}", header, list(map(cells, confirmation["finalists"])))


def video_list(videos: Sequence[str]) -> str:
    return ", ".join(videos) if len(videos) <= 4 else f"{len(videos)} videos, {videos[0]} to {videos[-1]}"


def use_line(use: dict[str, Any]) -> str:
    """One use of the test videos."""
    return f"trial {use['trial']} {use['purpose']}" + (
        "" if use["accuracy"] is None else f": {percent(use['accuracy'])}%"
    )


def gain_text(difference: dict[str, float | None]) -> str:
    interval = "one video gives no interval" if difference["low"] is None else "95% paired bootstrap interval"
    return f"{points(difference)} points ({interval})"
