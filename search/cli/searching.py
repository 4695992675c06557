"""Commands that run and follow searches."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from cholec.errors import InputError
from search.cli.status_lines import live_leaderboard, search_list_view, status_view
from search.cli.terminal import CpusOption, GpusOption, JsonOption, Lines, SearchName, WorkspaceOption, show, working
from search.report.tables import Table, confirmation_table, percent

if TYPE_CHECKING:
    from search.results.reproduction import Reproduction
    from search.running.estimate import Estimate
    from search.status.documents import Confirmation


def _estimate_view(estimate: "Estimate") -> Lines:
    hours, trials = estimate.hours, estimate.trials
    memory = "Memory on each GPU" if estimate.gpus else "Memory that a GPU would need"
    rows = [
        [f"Backbones ({trials.backbone} trials) and features", f"{hours.backbones:.2f} hours"],
        [f"Phase models ({trials.phase_model} trials)", f"{hours.phase_models:.2f} hours"],
        ["In all", f"{hours.total:.2f} hours"],
        [memory, f"{estimate.gpu_memory_gb:.1f} GB"],
        ["Disk", f"{estimate.disk_gb:.2f} GB"],
    ]
    title = f"Estimate from a few steps on this machine ({estimate.device}), if nothing is pruned or cached"
    return ["The space and the data are sound.", *estimate.notices, Table(title, ["", "Expected"], rows)]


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
    if dry_run:
        with working("Timing a few steps"):
            from search.running import estimate

            expected = estimate.dry_run(
                space, data, workspace=workspace, trials=trials, overrides=overrides or (), gpus=gpus, cpus=cpus
            )
        return show(expected, _estimate_view, as_json)
    if name is None:
        raise InputError("Give the search a name with --name.")
    with live_leaderboard() as update:
        from search.running.driver import run_search

        result = run_search(
            space,
            data,
            name,
            workspace=workspace,
            trials=trials,
            time=limit,
            seed=seed,
            overrides=overrides or (),
            warm_start=warm_start,
            gpus=gpus,
            cpus=cpus,
            on_status=update,
        )
    show(result, status_view, as_json)


def status(
    name: Annotated[str | None, Argument(metavar="[SEARCH]")] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a search's progress and leaderboard, also while it runs. Without a name, list all searches."""
    from search.status.summary import list_searches, search_status

    if name:
        show(search_status(name, workspace=workspace), status_view, as_json)
    else:
        show(list_searches(workspace=workspace), search_list_view, as_json)


def logs(
    name: SearchName,
    trial: Annotated[int | None, Option(help="Show this trial alone, with its traceback.")] = None,
    backbone: Annotated[bool, Option("--backbone", help="That number is a backbone trial's.")] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a search's log, with its workers' errors."""
    from search.status.logs import read_logs

    show(read_logs(name, workspace=workspace, trial=trial, backbone=backbone), lambda log: [log.text], as_json)


def _confirmation_view(confirmation: "Confirmation") -> Lines:
    return [confirmation_table(confirmation), f"The confirmed winner is trial {confirmation.winner}."]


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
        from search.results import confirmation

        result = confirmation.confirm(
            name, workspace=workspace, top=top, seeds=seeds, backbones=backbones, gpus=gpus, cpus=cpus
        )
    show(result, _confirmation_view, as_json)


def _reproduction_view(result: "Reproduction") -> Lines:
    return [
        f"Recorded: {percent(result.recorded_objective)}% with code {result.recorded_code_version}.",
        f"Now:      {percent(result.objective)}% with code {result.code_version}.",
    ]


def rerun(
    run_id: Annotated[str, Argument(help="A trial's MLflow run.")],
    data: Annotated[str | None, Option(help="The dataset, if it has another name here.")] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a finished trial again from what MLflow holds, without the cache."""
    with working("Training"):
        from search.results import reproduction

        result = reproduction.rerun(run_id, workspace=workspace, data=data)
    show(result, _reproduction_view, as_json)
