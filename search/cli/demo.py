"""Every step of the product, on generated videos."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

import search as api
from search.cli import data, models, report, results, status_lines, terminal
from search.cli.terminal import Document, JsonOption, Lines, command, show

_VIDEOS, _SECONDS = 12, 150
_NEXT = """
Look at the runs with:
  {ui}

On a real dataset:
  cholec prepare /path/to/cholec80 --name cholec80
  cholec search full-4xt4 --data cholec80 --name first
  cholec confirm first
  cholec test first
  cholec promote first --model phases
  cholec predict phases@champion surgery.mp4 --out surgery-phase.txt
"""


def demo(
    workspace: Annotated[Path, Option(help="The demo keeps out of your usual workspace.")] = Path("cholec-demo"),
    as_json: JsonOption = False,
) -> None:
    """Run every step, from prepare to predict, on generated videos."""
    from cholec.data.summary import DatasetSummary
    from cholec.data.synthetic import generate
    from search.registry.predicting import predict_files
    from search.results.held_out import HeldOutScores
    from search.status.documents import Status

    for server in ("MLFLOW_TRACKING_URI", "CHOLEC_STORAGE_URL"):  # a team's servers are no place for generated data
        os.environ.pop(server, None)
    out, folder, steps = terminal.console(stderr=as_json), workspace / "generated", {}
    video, phases, page = folder / "videos" / f"video{_VIDEOS}.mp4", workspace / "phases.txt", workspace / "report.html"

    def step(words: list[object], work: Callable[[], Document], view: Callable[[Document], Lines]) -> None:
        out.print(f"\n$ {command(*words)}", style="bold", soft_wrap=True)
        steps[str(words[0])] = work()
        show(steps[str(words[0])] | {"generated": False}, view, as_json=False, stderr=as_json)

    def search() -> Document:
        with status_lines.live_leaderboard() as update:
            return api.run_search("demo", "demo", "demo", workspace=workspace, on_status=update)

    out.print(f"Generating {_VIDEOS} short procedures in {folder}. {terminal.GENERATED}", soft_wrap=True)
    generate(folder, _VIDEOS, _SECONDS)
    step(
        ["prepare", folder, "--name", "demo"],
        lambda: api.prepare(folder, "demo", workspace=workspace),
        lambda summary: data.summary_view(DatasetSummary(**summary)),
    )
    step(
        ["search", "demo", "--data", "demo", "--name", "demo"],
        search,
        lambda status: status_lines.status_view(Status(**status)),
    )
    step(
        ["test", "demo"],
        lambda: api.score_on_test("demo", workspace=workspace),
        lambda scores: results.test_view(HeldOutScores(**scores)),
    )
    step(
        ["report", "demo", "--out", page],
        lambda: api.write_report("demo", page, workspace=workspace),
        report.report_view,
    )
    step(
        ["promote", "demo", "--model", "demo"],
        lambda: api.promote("demo", "demo", workspace=workspace),
        models.promotion_view,
    )
    step(
        ["predict", "demo@champion", video, "--out", phases],
        lambda: predict_files(
            api.load_model("demo@champion", workspace=workspace), video, {"phases": phases}
        ).document(),
        models.prediction_view,
    )
    out.print(terminal.GENERATED + "\n" + _NEXT.format(ui=command("ui", "--workspace", workspace)), soft_wrap=True)
    if as_json:
        show({"generated": True, **steps}, lambda _: [], as_json)
