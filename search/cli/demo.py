"""Every step of the product, on generated videos."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Option

from search.cli import data, models, report, results, status_lines, terminal
from search.cli.outputs import ForceOption
from search.cli.terminal import JsonOption, Lines, command, show

if TYPE_CHECKING:
    from cholec.settings import Frozen

StepResult = TypeVar("StepResult", bound="Frozen")
_VIDEOS, _SECONDS = 12, 150
_GENERATED, _REPORT, _PHASES = "generated", "report.html", "phases.txt"  # in the workspace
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


class _Transcript:
    """Prints each step as the command that does the same, and keeps the steps' results for `--json`."""

    def __init__(self, as_json: bool) -> None:
        self._console = terminal.console(stderr=as_json)
        self._command = ""
        self.results: dict[str, object] = {}

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def begin(self, name: str, *arguments: object) -> None:
        self._command = name
        self._console.print(f"\n$ {command(name, *arguments)}", style="bold", soft_wrap=True)

    def end(self, result: StepResult, view: Callable[[StepResult], Lines]) -> None:
        self.results[self._command] = result.document()
        for part in view(result):
            self._console.print(terminal.rendered(part), soft_wrap=isinstance(part, str))


def demo(
    workspace: Annotated[Path, Option(help="The demo keeps out of your usual workspace.")] = Path("cholec-demo"),
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run every step, from prepare to predict, on generated videos."""
    for server in ("MLFLOW_TRACKING_URI", "CHOLEC_STORAGE_URL"):  # a team's servers are no place for generated data
        os.environ.pop(server, None)
    workspace = workspace.expanduser()
    transcript = _Transcript(as_json)
    transcript.say(f"Generating {_VIDEOS} short procedures in {workspace / _GENERATED}. {terminal.GENERATED}")
    with tempfile.TemporaryDirectory() as scratch:
        _generate(workspace, Path(scratch), force)
        _search(workspace, transcript)
        _use_the_winner(workspace, Path(scratch), force, transcript)
    transcript.say(terminal.GENERATED + "\n" + _NEXT.format(ui=command("ui", "--workspace", workspace)))
    if as_json:
        show({"generated": True, **transcript.results}, lambda _: [], as_json)


def _generate(workspace: Path, scratch: Path, force: bool) -> None:
    """Put the videos in the workspace, once it is certain that the demo will replace nothing of the user's."""
    from cholec.data.synthetic import generate
    from cholec.files.outputs import Outputs
    from search.cli.demo_files import files_to_copy, refuse_namesakes
    from search.workspace.folder import Workspace

    generated = scratch / _GENERATED
    generate(generated, _VIDEOS, _SECONDS)
    refuse_namesakes(Workspace.open(workspace), generated)
    contents = files_to_copy(generated, workspace / _GENERATED)
    outputs = Outputs("demo", force)
    outputs.check([*contents, workspace / _REPORT, workspace / _PHASES])
    Workspace.open(workspace, create=True)
    for path, content in contents.items():
        outputs.write(path, content)


def _search(workspace: Path, transcript: _Transcript) -> None:
    from search.results.held_out import score_on_test
    from search.running.driver import run_search
    from search.space.shipped import shipped_spaces
    from search.workspace.datasets import prepare

    transcript.begin("prepare", workspace / _GENERATED, "--name", "demo")
    transcript.end(prepare(workspace / _GENERATED, "demo", workspace=workspace), data.summary_view)

    transcript.begin("search", "demo", "--data", "demo", "--name", "demo")
    space = shipped_spaces()["demo"]  # not a file named `demo` in the working folder
    with status_lines.live_leaderboard() as update:
        status = run_search(space, "demo", "demo", workspace=workspace, on_status=update)
    transcript.end(status, status_lines.status_view)

    transcript.begin("test", "demo")
    transcript.end(score_on_test("demo", workspace=workspace), results.test_view)


def _use_the_winner(workspace: Path, scratch: Path, force: bool, transcript: _Transcript) -> None:
    """The files are written as the demo's, so that it can tell them from a user's own report or prediction."""
    from cholec.files.outputs import Outputs
    from search.registry.predicting import predict_files
    from search.registry.promotion import promote
    from search.registry.versions import load_model
    from search.report.page import write_report

    outputs = Outputs("demo", force)
    page = workspace / _REPORT
    transcript.begin("report", "demo", "--out", page)
    written = write_report("demo", scratch / _REPORT, workspace=workspace)
    outputs.write(page, (scratch / _REPORT).read_bytes())
    transcript.end(written.model_copy(update={"out": str(page)}), report.report_view)

    transcript.begin("promote", "demo", "--model", "demo")
    transcript.end(promote("demo", "demo", workspace=workspace), models.promotion_view)

    video, phases = workspace / _GENERATED / "videos" / f"video{_VIDEOS}.mp4", workspace / _PHASES
    transcript.begin("predict", "demo@champion", video, "--out", phases)
    model = load_model("demo@champion", workspace=workspace)
    transcript.end(predict_files(model, video, {"phases": phases}, outputs), models.prediction_view)
