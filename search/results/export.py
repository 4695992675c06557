"""Writing a search's features in the form that `prepare` imports."""

import json
import time
from pathlib import Path

from pydantic import Field

from cholec.errors import InputError
from cholec.files.outputs import Outputs
from cholec.files.writing import npy_bytes
from cholec.settings import Frozen
from search.plan import Plan, Search
from search.results.finalists import pick
from search.status.documents import UseOfTestVideos
from search.status.notes import note_test_use
from search.trial.backbones import ready_backbone
from search.trial.features import features_of
from search.trial.sources import MadeFeatures
from search.workspace.folder import Location

_STATED_IN_YAML = {"sample_rate", "fps", "features_trained_on", "features_chosen_on"}


class ExportedFeatures(Frozen):
    search: str
    out: str
    videos: tuple[str, ...]
    sample_rate: float
    features_trained_on: tuple[str, ...]
    features_chosen_on: tuple[str, ...]
    fps: float | None = Field(exclude_if=lambda fps: fps is None)  # where all the videos have the same


def _checked_files(out: Path, videos: tuple[str, ...], outputs: Outputs) -> dict[str, Path]:
    """Return each video's file in `out`, once it is certain that the whole export can be written there."""
    files = {video: out / "features" / f"{video}.npy" for video in videos}
    outputs.check([out / "dataset.yaml", *files.values()])
    others = set((out / "features").glob("*.npy")) - set(files.values())
    if others:
        raise InputError(f"{min(others)}: would be mixed with this search's features. Name another folder.")
    return files


def _described(plan: Plan, source: MadeFeatures, out: Path) -> ExportedFeatures:
    videos = plan.split.seen + plan.split.test
    trained_here = source.backbone is not None and not plan.borrowed
    trained_on, chosen_on = [], []
    for video in videos:
        marks = plan.data.marks(video)
        if (trained_here and video in plan.split.train) or marks & set(plan.backbone_trained_on):
            trained_on.append(video)
        elif (trained_here and video in plan.split.val) or marks & set(plan.inherited):
            chosen_on.append(video)
    rates = {plan.data.videos[video].fps for video in videos}
    return ExportedFeatures(
        search=plan.name,
        out=str(out),
        videos=videos,
        sample_rate=plan.data.sample_rate,
        features_trained_on=tuple(trained_on),
        features_chosen_on=tuple(chosen_on),
        fps=rates.pop() if len(rates) == 1 else None,
    )


def _dataset_yaml(plan: Plan, exported: ExportedFeatures) -> str:
    stated = plan.data.procedure.for_export(plan.split.seen + plan.split.test)
    stated |= exported.model_dump(mode="json", include=_STATED_IN_YAML)
    return "".join(f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in stated.items())


def export_features(
    name: str, out: str | Path, *, workspace: Location = None, trial: int | None = None, force: bool = False
) -> ExportedFeatures:
    """Write `features/<video>.npy` for every video of a search's split, and a `dataset.yaml` that says which they saw.

    This reads the test videos, so it is recorded as a use of them.

    Args:
        name: The search.
        out: The folder to write.
        workspace: The workspace's folder, if it is not the default one.
        trial: Another trial than the winner.
        force: Whether to replace files that an earlier export did not write.
    """
    out = Path(out)
    outputs = Outputs("export-features", force)
    with Search.reading(workspace, name) as search:
        plan, stages = search.plan, search.stages()
        files = _checked_files(out, plan.split.seen + plan.split.test, outputs)
        finalist = pick(search, trial)
        if plan.split.test:
            use = UseOfTestVideos(time=time.time(), trial=finalist.record.number, purpose="features exported")
            note_test_use(search.folder, use)
        features = features_of(stages, ready_backbone(stages, finalist.result.source)).on_this_device()
        extracted = {video: features[video] for video in files}  # first, so that a failure leaves no mixture
        for video, rows in extracted.items():
            outputs.write(files[video], npy_bytes(rows))
    exported = _described(plan, finalist.result.source, out)
    outputs.write(out / "dataset.yaml", _dataset_yaml(plan, exported).encode())
    return exported
