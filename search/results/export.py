"""Writing a search's features in the form that `prepare` imports."""

import json
import time
from pathlib import Path
from typing import Any

from cholec.errors import InputError
from cholec.files.writing import atomic, npy_bytes, write_text
from search.plan import Search
from search.results.finalists import pick
from search.status.summary import note_test_use
from search.workspace.folder import Location


def export_features(
    name: str, out: str | Path, *, workspace: Location = None, trial: int | None = None
) -> dict[str, Any]:
    """`features/<video>.npy` for every video of the split, and a `dataset.yaml` that says which ones they saw.

    This reads the test videos, so it is recorded as a use of them.
    """
    with Search.reading(workspace, name) as search:
        return _export(search, Path(out), trial)


def _export(search: Search, out: Path, trial: int | None) -> dict[str, Any]:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out}: is there already. Name a new or empty folder.")
    finalist = pick(search, trial)
    plan, stages, source = search.plan, search.stages(), finalist.recipe.source
    if plan.split.test:
        use = {"time": time.time(), "trial": finalist.record.number, "purpose": "features exported", "accuracy": None}
        note_test_use(search.folder, use)
    features = stages.features(source).on_this_device()
    videos = plan.split.seen + plan.split.test
    for video in videos:
        with atomic(out / "features" / f"{video}.npy") as draft:
            draft.write_bytes(npy_bytes(features[video]))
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
    write_text(
        out / "dataset.yaml",
        "".join(f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in written.items()),
    )
    return {"search": plan.name, "out": str(out), "videos": list(videos), **about}
