"""Commands for the model registry."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cholec.errors import InputError
from search.cli.outputs import ForceOption, takes_stdout
from search.cli.results import CHOSEN
from search.cli.terminal import JsonOption, Lines, SearchName, TrialOption, WorkspaceOption, show, working
from search.report.tables import Table, gain_text, percent

if TYPE_CHECKING:
    from search.registry.predicting import OutputKind, PredictedVideos
    from search.registry.promotion import Promotion
    from search.registry.versions import ListedVersion, ModelListing, Rollback, VersionComparison

AliasOption = Annotated[str, Option(help="The alias to move.")]
_HEADER = ["Version", "Aliases", "Validation %", "Data", "Search", "Trial", "Architecture", "Input"]


def promotion_view(promotion: "Promotion") -> Lines:
    """Return the lines that say what `promotion` registered."""
    verb = "is now" if promotion.created else "was already"
    return [
        f"Trial {promotion.trial} ({CHOSEN[promotion.chosen_by]}) {verb} version {promotion.version} of "
        f"'{promotion.model}', and {promotion.model}@{promotion.alias} names it.",
        f"For MLflow's own tools, set MLFLOW_TRACKING_URI to {promotion.tracking_uri}",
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
        from search.registry import promotion

        result = promotion.promote(name, model, workspace=workspace, alias=alias, trial=trial, force=force)
    show(result, promotion_view, as_json)


def _row(version: "ListedVersion") -> list[str]:
    data = f"{version.data} (generated)" if version.generated else version.data
    lineage = [cell or "-" for cell in (data, version.search, version.trial, version.architecture, version.input)]
    return [str(version.version), ", ".join(version.aliases), percent(version.objective), *lineage]


def _listing_view(listing: "ModelListing") -> Lines:
    lines: Lines = []
    for name, versions in listing.models.items():
        lines.append(Table(name, _HEADER, list(map(_row, versions))))
        for version in versions:
            if version.files_gone:
                lines.append(f"The files of version {version.version} are gone. Promote its trial again.")
    return lines or ["No model is registered yet. See `cholec promote`."]


def _comparison_view(comparison: "VersionComparison") -> Lines:
    return [*_listing_view(comparison), f"The first minus the second: {gain_text(comparison.difference)}."]


def _rollback_view(rollback: "Rollback") -> Lines:
    return [f"{rollback.model}@{rollback.alias} now names version {rollback.version}."]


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
    from search.registry.versions import compare_versions, list_models, roll_back

    moves_alias = rollback or to is not None
    if not moves_alias and not compare:
        show(list_models(name, workspace=workspace), _listing_view, as_json)
    elif not name:
        raise InputError("Name the model, as in: cholec models NAME --rollback")
    elif moves_alias:
        show(roll_back(name, workspace=workspace, alias=alias, to=to), _rollback_view, as_json)
    elif compare:
        show(compare_versions(name, *compare, workspace=workspace), _comparison_view, as_json)


def prediction_view(predicted: "PredictedVideos") -> Lines:
    """Return a line for each video that was `predicted`."""
    return [f"{name}: wrote {video.samples} samples to {video.phases}." for name, video in predicted.videos.items()]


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
    asked: dict[OutputKind, Path | None]
    asked = {"phases": out, "details": details, "segments": segments, "timeline": timeline}
    paths = {kind: path for kind, path in asked.items() if path}
    with working("Predicting"):
        from cholec.files.outputs import Outputs
        from search.registry.predicting import predict_files
        from search.registry.versions import load_model

        result = predict_files(load_model(model, workspace=workspace), source, paths, Outputs("predict", force), fps)
    show(result, prediction_view, as_json, stderr=takes_stdout(paths.values()))
