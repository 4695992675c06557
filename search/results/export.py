"""Writing a search's features in the form that `prepare` imports."""

import json
import time
from pathlib import Path
from typing import Any

from cholec.errors import InputError
from cholec.files.outputs import Outputs
from cholec.files.writing import npy_bytes
from search.plan import Search
from search.results.finalists import pick
from search.status.summary import note_test_use
from search.workspace.folder import Location


def export_features(
    name: str, out: str | Path, *, workspace: Location = None, trial: int | None = None, force: bool = False
) -> dict[str, Any]:
    """`features/<video>.npy` for every video of the split, and a `dataset.yaml` that says which ones they saw.

    This reads the test videos, so it is recorded as a use of them. `force` replaces the user's own files.
    """
    with Search.reading(workspace, name) as search:
        return _export(search, Path(out), trial, Outputs("export-features", force))


def _checked_files(out: Path, videos: tuple[str, ...], outputs: Outputs) -> dict[str, Path]:
    """Return each video's file in `out`, once it is certain that the whole export can be written there."""
    files = {video: out / "features" / f"{video}.npy" for video in videos}
    outputs.check([out / "dataset.yaml", *files.values()])
    others = set((out / "features").glob("*.npy")) - set(files.values())
    if others:
        raise InputError(f"{min(others)}: would be mixed with this search's features. Name another folder.")
    return files


def _export(search: Search, out: Path, trial: int | None, outputs: Outputs) -> dict[str, Any]:
    files = _checked_files(out, search.plan.split.seen + search.plan.split.test, outputs)
    finalist = pick(search, trial)
    plan, stages, source = search.plan, search.stages(), finalist.recipe.source
    if plan.split.test:
        use = {"time": time.time(), "trial": finalist.record.number, "purpose": "features exported", "accuracy": None}
        note_test_use(search.folder, use)
    features = stages.features(source).on_this_device()
    videos = plan.split.seen + plan.split.test
    extracted = {video: features[video] for video in videos}  # first, so that a failure leaves no mixture
    for video, rows in extracted.items():
        outputs.write(files[video], npy_bytes(rows))
    own = bool(source.key) and not plan.borrowed
    trained = [v for v in videos if (own and v in plan.split.train) or plan.marks((v,)) & set(plan.backbone_trained_on)]
    chosen = [
        v
        for v in videos
        if v not in trained and ((own and v in plan.split.val) or plan.marks((v,)) & set(plan.inherited))
    ]
    about = {"sample_rate": plan.data.sample_rate, "features_trained_on": trained, "features_chosen_on": chosen}
    if len(rates := {plan.data.videos[video].fps for video in videos}) == 1:
        about["fps"] = rates.pop()
    written = plan.data.procedure.model_dump(mode="json", exclude_defaults=True) | about
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in written.items()]
    outputs.write(out / "dataset.yaml", "".join(lines).encode())
    return {"search": plan.name, "out": str(out), "videos": list(videos), **about}
