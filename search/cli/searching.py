"""Commands that run and follow searches."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta
from typing import Annotated, Literal

from typer import Argument, Option

import search as api
from cholec.errors import InputError
from search.cli import terminal
from search.cli.terminal import (
    CpusOption,
    Document,
    GpusOption,
    JsonOption,
    Lines,
    SearchName,
    WorkspaceOption,
    show,
    working,
)
from search.report.tables import Table, confirmation_table, leaderboard_table, percent, use_line, video_list

_LOG_SECONDS = 5  # between lines of progress, where stderr is not a terminal


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{number} {state}" for state, number in counts.items() if number or state == "complete")


def _headline(status: Document) -> str:
    state = f"running: {status['stage']}" if status["state"] == "running" else status["state"]
    target = f" of {status['target_trials']}" if status.get("target_trials") else ""
    backbones = f"Backbones: {_counts(status['backbone_trials'])}. " if any(status["backbone_trials"].values()) else ""
    best = f" Best: {percent(status['best']['objective'])}%." if status["best"] else ""
    return (
        f"{status['name']} on {status['data']}, {state}. {backbones}Trials{target}: {_counts(status['trials'])}.{best}"
    )


def status_view(status: Document, rows: int = 10) -> Lines:
    view: Lines = [f"{_headline(status)} Time: {timedelta(seconds=round(status.get('seconds', 0)))}."]
    if status["backbone_leaderboard"] and (rows >= 10 or not status["leaderboard"]):
        view.append(leaderboard_table(status["backbone_leaderboard"][: 2 * rows], "Backbones"))
    if status["leaderboard"]:
        view.append(leaderboard_table(status["leaderboard"][: rows if rows < 10 else None], "Leaderboard"))
        videos = video_list(status["validation_videos"])
        view.append(f"Strict accuracy on {videos}. These scores are used for choosing, so they flatter.")
        if not status["cross_fitted"]:
            view.append("With one validation video nothing can be left out: N and t were chosen on it too.")
    for row in status["running"][:rows]:
        so_far = f"epoch {row['epoch']}, {percent(row['score'], 1)}%" if row["epoch"] else "starting"
        view.append(f"  running {row['level']} {row['trial']} ({row['kind']}): {so_far}")
    view += [f"  failed {row['level']} {row['trial']}: {row['error']}" for row in status["failures"][-rows:]]
    if status.get("confirmation"):
        view.append(confirmation_table(status["confirmation"]))
    if status.get("idle_gpu_seconds"):
        view.append(f"GPUs stood idle for {status['idle_gpu_seconds'] / 60:.1f} GPU-minutes in all.")
    if status.get("problem"):
        view.append(f"Stopped: {status['problem']}")
    if status.get("mlflow_behind"):
        view.append(f"MLflow is behind ({status['mlflow_behind']}). The same search command catches it up.")
    if "tests" in status:
        view.append(f"Test videos used {len(status['tests'])} time(s).")
        view += [f"  {use_line(use)}" for use in status["tests"]]
    return view


@contextmanager
def live_leaderboard() -> Iterator[Callable[[Document], None]]:
    from rich.console import Group
    from rich.live import Live

    out, last = terminal.console(stderr=True), ("", 0.0)

    def log(status: Document) -> None:
        nonlocal last
        if (line := _headline(status)) != last[0] and time.monotonic() - last[1] > _LOG_SECONDS:
            out.print(line, soft_wrap=True)
            last = line, time.monotonic()

    if not out.is_terminal:
        with redirect_stdout(sys.stderr):  # Ray prints its warnings; a live display redirects them by itself
            yield log
        return
    with Live("Checking the space and the data", console=out, transient=True, auto_refresh=False) as live:
        live.refresh()
        yield lambda status: live.update(Group(*map(terminal.rendered, status_view(status, rows=5))), refresh=True)


def _estimate_view(estimate: Document) -> Lines:
    hours, trials = estimate["hours"], estimate["trials"]
    rows = [
        [f"Backbones ({trials['backbone']} trials) and features", f"{hours['backbones']:.2f} hours"],
        [f"Phase models ({trials['phase_model']} trials)", f"{hours['phase_models']:.2f} hours"],
        ["In all", f"{hours['total']:.2f} hours"],
        [
            "Memory on each GPU" if estimate["gpus"] else "Memory that a GPU would need",
            f"{estimate['gpu_memory_gb']:.1f} GB",
        ],
        ["Disk", f"{estimate['disk_gb']:.2f} GB"],
    ]
    title = f"Estimate from a few steps on this machine ({estimate['device']}), if nothing is pruned or cached"
    return ["The space and the data are sound.", Table(title, ["", "Expected"], rows)]


def search(
    space: Annotated[str, Argument(help="A YAML file, or a name from `cholec spaces`.")],
    data: Annotated[str, Option(help="A prepared dataset.")],
    name: Annotated[str | None, Option(help="The search's name.")] = None,
    trials: Annotated[int | None, Option(min=1, help="The total of phase-model trials.")] = None,
    limit: Annotated[str | None, Option("--time", help="Start no trial after this long in all: 20m, 2h.")] = None,
    seed: Annotated[int | None, Option(help="Default: 0.")] = None,
    overrides: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change the space.")] = None,
    warm_start: Annotated[str | None, Option(metavar="SEARCH", help="Try that search's best settings first.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check, and estimate hours, GPU memory and disk.")] = False,
    gpus: GpusOption = None,
    cpus: CpusOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a search. The same command resumes it, and a larger --trials extends it."""
    shared = {"workspace": workspace, "trials": trials, "overrides": overrides or (), "gpus": gpus, "cpus": cpus}
    if dry_run:
        with working("Timing a few steps"):
            estimate = api.dry_run(space, data, **shared)
        return show(estimate, _estimate_view, as_json)
    if name is None:
        raise InputError("Give the search a name with --name.")
    with live_leaderboard() as update:
        result = api.run_search(
            space, data, name, time=limit, seed=seed, warm_start=warm_start, on_status=update, **shared
        )
    show(result, status_view, as_json)


def status(
    name: Annotated[str | None, Argument(metavar="[SEARCH]")] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a search's progress and leaderboard, also while it runs. Without a name, list all searches."""
    from search.workspace.folder import Workspace

    if name:
        return show(api.search_status(name, workspace=workspace), status_view, as_json)
    home = Workspace.open(workspace)
    searches = sorted((api.search_status(each, workspace=home) for each in home.searches()), key=lambda s: s["updated"])
    lines: Lines = [_headline(each) + " (generated data)" * each["generated"] for each in searches]
    latest = {key: searches[-1][key] for key in ("name", "trials", "best")} if searches else {}
    show(latest | {"searches": searches}, lambda _: lines or [f"{home.root} has no searches yet."], as_json)


def confirmation_view(confirmation: Document) -> Lines:
    return [confirmation_table(confirmation), f"The confirmed winner is trial {confirmation['winner']}."]


def confirm(
    name: SearchName,
    top: Annotated[int, Option(help="How many of the best trials.")] = 5,
    seeds: Annotated[int | None, Option(help="Runs for each; default 3, or a fold for each GPU.")] = None,
    backbones: Annotated[
        Literal["reuse", "seeds", "folds"], Option(help="Retrain them too, on seeds or folds.")
    ] = "reuse",
    gpus: GpusOption = None,
    cpus: CpusOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Retrain the finalists on fresh seeds and rank them again."""
    with working("Retraining the finalists"):
        result = api.confirm(name, workspace=workspace, top=top, seeds=seeds, backbones=backbones, gpus=gpus, cpus=cpus)
    show(result, confirmation_view, as_json)


def rerun(
    run_id: Annotated[str, Argument(help="A trial's MLflow run.")],
    data: Annotated[str | None, Option(help="The dataset, if it has another name here.")] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a finished trial again from what MLflow holds, without the cache."""

    def view(done: Document) -> Lines:
        return [
            f"Recorded: {percent(done['recorded_objective'])}% with code {done['recorded_code_version']}.",
            f"Now:      {percent(done['objective'])}% with code {done['code_version']}.",
        ]

    with working("Training"):
        result = api.rerun(run_id, workspace=workspace, data=data)
    show(result, view, as_json)
