"""Commands for the model registry."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import search as api
from cholec.errors import InputError
from search.cli.outputs import ForceOption
from search.cli.results import CHOSEN
from search.cli.terminal import Document, JsonOption, Lines, SearchName, TrialOption, WorkspaceOption, show, working
from search.report.tables import Table, gain_text, percent

AliasOption = Annotated[str, Option(help="The alias to move.")]


def promotion_view(done: Document) -> Lines:
    verb = "is now" if done["created"] else "was already"
    return [
        f"Trial {done['trial']} ({CHOSEN[done['chosen_by']]}) {verb} version {done['version']} of '{done['model']}', "
        f"and {done['model']}@{done['alias']} names it.",
        f"For MLflow's own tools, set MLFLOW_TRACKING_URI to {done['tracking_uri']}",
    ]


def promote(
    name: SearchName,
    model: Annotated[str, Option(help="The registered model's name.")],
    alias: AliasOption = "champion",
    force: Annotated[bool, Option("--force", help="Even if it is worse, or cannot be compared.")] = False,
    trial: TrialOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Register the winner, and move an alias to it."""
    with working("Registering"):
        result = api.promote(name, model, workspace=workspace, alias=alias, trial=trial, force=force)
    show(result, promotion_view, as_json)


def _models_view(listing: Document) -> Lines:
    from cholec.metrics.intervals import Difference

    def cells(version: Document) -> list[str]:
        data = f"{version['data']}{' (generated)' * version['generated']}"
        lineage = [str(version[key]) for key in ("search", "trial", "architecture", "input")]
        return [str(version["version"]), ", ".join(version["aliases"]), percent(version["objective"]), data, *lineage]

    header = ["Version", "Aliases", "Validation %", "Data", "Search", "Trial", "Architecture", "Input"]
    view: Lines = [Table(name, header, list(map(cells, versions))) for name, versions in listing["models"].items()]
    if "difference" in listing:
        view.append(f"The first minus the second: {gain_text(Difference(**listing['difference']))}.")
    return view or ["No model is registered yet. See `cholec promote`."]


def models(
    name: Annotated[str | None, Argument(metavar="[NAME]")] = None,
    compare: Annotated[tuple[str, str] | None, Option(metavar="A B", help="Two versions or aliases.")] = None,
    rollback: Annotated[bool, Option("--rollback", help="Move the alias back to its previous version.")] = False,
    to: Annotated[int | None, Option(help="Roll back to this version instead.")] = None,
    alias: AliasOption = "champion",
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """List versions and aliases, compare two, or roll back."""
    if not name and (compare or rollback or to is not None):
        raise InputError("Name the model, as in: cholec models NAME --rollback")
    if rollback or to is not None:
        moved = api.roll_back(name, workspace=workspace, alias=alias, to=to)
        show(moved, lambda done: [f"{name}@{alias} now names version {done['version']}."], as_json)
    elif compare:
        show(api.compare_versions(name, *compare, workspace=workspace), _models_view, as_json)
    else:
        show(api.list_models(name, workspace=workspace), _models_view, as_json)


def prediction_view(done: Document) -> Lines:
    return [f"{name}: wrote {video['samples']} samples to {video['phases']}." for name, video in done["videos"].items()]


def predict(
    model: Annotated[str, Argument(metavar="NAME@ALIAS")],
    source: Annotated[Path, Argument(metavar="INPUT", help="A video, frame folder or tool file, or a folder of them.")],
    out: Annotated[Path, Option(help="The Frame<TAB>Phase file. For several videos, each output is a folder.")],
    details: Annotated[Path | None, Option(help="A CSV with each sample's confidence and deciding model.")] = None,
    segments: Annotated[Path | None, Option(help="A CSV of segments.")] = None,
    timeline: Annotated[Path | None, Option(help="A picture of the phases.")] = None,
    fps: Annotated[float | None, Option(help="The rate that file or row numbers count in; 1 for seconds.")] = None,
    force: ForceOption = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Label a video with a registered model."""
    asked = {"phases": out, "details": details, "segments": segments, "timeline": timeline}
    with working("Predicting"):
        from search.registry.predicting import predict_files

        outputs = {kind: path for kind, path in asked.items() if path}
        result = predict_files(api.load_model(model, workspace=workspace), source, outputs, fps, force)
    show(result.document(), prediction_view, as_json)
