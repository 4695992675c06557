"""A search's status as lines for the terminal, once and while the search runs."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta
from typing import TYPE_CHECKING

from search.cli.terminal import Lines, console, rendered
from search.report.tables import confirmation_table, leaderboard_table, percent, use_line, video_list

if TYPE_CHECKING:
    from cholec.settings import Document
    from search.status.documents import SearchList, Status, TrialCounts

_LOG_SECONDS = 5  # between lines of progress, where stderr is not a terminal
_LIVE_ROWS = 5


def _counts(counts: TrialCounts) -> str:
    return ", ".join(f"{number} {state}" for state, number in counts if number or state == "complete")


def _headline(status: Status) -> str:
    state = f"running: {status.stage}" if status.state == "running" else status.state
    sentences = [f"{status.name} on {status.data}, {state}."]
    if status.backbone_trials.finished or status.backbone_trials.running:
        sentences.append(f"Backbones: {_counts(status.backbone_trials)}.")
    target = f" ({status.target_trials} planned)" if status.target_trials else ""
    sentences.append(f"Trials{target}: {_counts(status.trials)}.")
    if status.best:
        sentences.append(f"Best: {percent(status.best.objective)}%.")
    return " ".join(sentences)


def _leaderboards(status: Status, rows: int | None) -> Lines:
    lines: Lines = []
    has_room_for_both = rows is None
    if status.backbone_leaderboard and (has_room_for_both or not status.leaderboard):
        lines.append(leaderboard_table(status.backbone_leaderboard, "Backbones"))
    if status.leaderboard:
        lines.append(leaderboard_table(status.leaderboard[:rows], "Leaderboard"))
        videos = video_list(status.validation_videos)
        lines.append(f"Strict accuracy on {videos}. These scores are used for choosing, so they flatter.")
        if not status.cross_fitted:
            lines.append("With one validation video nothing can be left out: N and t were chosen on it too.")
    return lines


def _progress_lines(status: Status, rows: int | None) -> Lines:
    """Return what is known while the search runs, with at most so many `rows` in each list."""
    lines: Lines = [f"{_headline(status)} Time: {timedelta(seconds=round(status.seconds))}.", *status.notices]
    lines += _leaderboards(status, rows)
    for row in status.running[:rows]:
        so_far = f"epoch {row.epoch}, {percent(row.score, 1)}%" if row.epoch else "starting"
        lines.append(f"  running {row.level} {row.trial} ({row.kind}): {so_far}")
    latest_failures = status.failures[-rows:] if rows else status.failures
    lines += [f"  failed {row.level} {row.trial}: {row.error}" for row in latest_failures]
    if status.idle_gpu_seconds:
        lines.append(f"GPUs stood idle for {status.idle_gpu_seconds / 60:.1f} GPU-minutes in all.")
    if status.mlflow_behind:
        lines.append(f"MLflow is behind ({status.mlflow_behind}). The same search command catches it up.")
    return lines


def status_view(status: Status) -> Lines:
    """Return all of one search's `status`."""
    lines = _progress_lines(status, rows=None)
    if status.confirmation:
        lines.append(confirmation_table(status.confirmation))
    if status.problem:
        lines.append(f"Stopped: {status.problem}")
    lines.append(f"Test videos used {len(status.tests)} time(s).")
    return lines + [f"  {use_line(use)}" for use in status.tests]


def search_list_view(listing: SearchList) -> Lines:
    """Return a line for each search in `listing`."""
    lines: Lines = []
    for status in listing.searches:
        lines.append(f"{_headline(status)} (generated data)" if status.generated else _headline(status))
    return lines or ["The workspace has no searches yet."]


@contextmanager
def live_leaderboard() -> Iterator[Callable[[Document], None]]:
    """Yield an `on_status` for `run_search`: a live display on a terminal, and elsewhere a line now and then."""
    from rich.console import Group
    from rich.live import Live

    from search.status.documents import Status

    out = console(stderr=True)
    last_line = ""
    last_time = 0.0

    def log(document: Document) -> None:
        nonlocal last_line, last_time
        status = Status.model_validate(document)
        line = _headline(status)
        if line == last_line or time.monotonic() - last_time < _LOG_SECONDS:
            return
        notices = () if last_line else status.notices
        out.print("\n".join([*notices, line]), soft_wrap=True)
        last_line, last_time = line, time.monotonic()

    def redraw(document: Document) -> None:
        lines = _progress_lines(Status.model_validate(document), _LIVE_ROWS)
        live.update(Group(*map(rendered, lines)), refresh=True)

    if not out.is_terminal:
        with redirect_stdout(sys.stderr):  # Ray prints its warnings; a live display redirects them by itself
            yield log
        return
    with Live("Checking the space and the data", console=out, transient=True, auto_refresh=False) as live:
        live.refresh()
        yield redraw
