"""All that `dataset.yaml` says: the procedure, and how its files are written. A layout is a shipped `dataset.yaml`."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from cholec.data.forms import FeatureForm, PhaseForm, PictureForm, ToolForm, VideoTableForm
from cholec.data.procedure import Procedure
from cholec.data.splits import Groups
from cholec.errors import InputError, suggestion
from cholec.files.reading import read_yaml
from cholec.settings import Tree

_LAYOUTS = Path(__file__).with_name("layouts")


def layouts() -> dict[str, Path]:
    """Return the file of each shipped layout, by its name."""
    return {file.stem: file for file in sorted(_LAYOUTS.glob("*.yaml"))}


def dataset_file(*folders: Path) -> Path | None:
    """Return the first `dataset.yaml` in one of `folders`."""
    for folder in folders:
        for name in ("dataset.yaml", "dataset.yml"):
            if (folder / name).is_file():
                return folder / name
    return None


def _over_layout(written: Tree) -> Tree:
    """Lay the user's settings over those of the layout that they name, key by key within each form."""
    name, shipped = str(written["layout"]), layouts()
    if name not in shipped:
        raise InputError(f"layout: there is none named '{name}'. {suggestion(name, shipped)}")
    merged = read_yaml(shipped[name])
    for key, value in written.items():
        both_mappings = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both_mappings else value
    return merged


class DatasetDescription(Procedure):
    """A dataset as its user describes it. Only the `Procedure` within it is stored with the prepared data."""

    layout: str | None = None
    phase_annotations: PhaseForm = Field(default_factory=PhaseForm)
    tool_annotations: ToolForm = Field(default_factory=ToolForm)
    videos: PictureForm = Field(default_factory=PictureForm)
    features: FeatureForm = Field(default_factory=FeatureForm)
    video_table: VideoTableForm | None = None
    group_pattern: re.Pattern[str] | None = Field(None, description="Finds a video's group in its name.")
    grouped: bool = True

    @model_validator(mode="before")
    @classmethod
    def _expand_short_forms(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            return written
        written = dict(written)
        if written.get("tools", ()) in (None, "none"):
            written["tools"] = ()
        groups = written.get("groups", {})
        if groups in (None, "none"):
            written |= {"groups": {}, "grouped": False}
        elif isinstance(groups, dict):
            written["groups"] = {name: each if isinstance(each, list) else [each] for name, each in groups.items()}
        return written

    @classmethod
    def read(cls, file: Path | None, **overrides: object) -> Self:
        """Read `file`, if there is one. Each of `overrides` that is not None takes the place of the file's setting."""
        written = (read_yaml(file) or {}) if file else {}
        if isinstance(written, dict):
            written |= {key: value for key, value in overrides.items() if value is not None}
            if written.get("layout"):
                written = _over_layout(written)
        return cls.parse(written, str(file or "dataset"))

    def procedure(self, groups: Groups) -> Procedure:
        """Return the part that is stored, with the `groups` that were found for the dataset's videos."""
        facts = {key: getattr(self, key) for key in Procedure.model_fields}
        return Procedure(**facts | {"groups": groups})
