"""What `dataset.yaml` says about a folder: its phases, tools and rates. The defaults are Cholec80's."""

import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, PositiveFloat, model_validator

from cholec.files.reading import read_yaml
from cholec.settings import Settings

UNLABELLED = -1
CHOLEC80_FPS = 25.0
CHOLEC80_PHASES = (
    "Preparation",
    "CalotTriangleDissection",
    "ClippingCutting",
    "GallbladderDissection",
    "GallbladderPackaging",
    "CleaningCoagulation",
    "GallbladderRetraction",
)
CHOLEC80_TOOLS = ("Grasper", "Bipolar", "Hook", "Scissors", "Clipper", "Irrigator", "SpecimenBag")


def plain(name: str) -> str:
    """A name without its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


class Procedure(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    phases: tuple[str, ...] = Field(CHOLEC80_PHASES, min_length=2, max_length=100)
    tools: tuple[str, ...] = Field(CHOLEC80_TOOLS, max_length=100)
    fps: PositiveFloat | None = Field(None, description="The rate that frame numbers count in.")
    sample_rate: float | None = Field(None, gt=0, le=60, description="Samples a second.")
    first_id: Literal[0, 1] | None = Field(None, description="The id of the first phase, where files hold ids.")
    split: str | dict[str, Any] | None = None
    features_trained_on: int | str | tuple[int | str, ...] | None = Field(
        None, description="The videos that imported features trained on, or `none`."
    )
    features_chosen_on: int | str | tuple[int | str, ...] = Field("none", description="Their validation videos.")
    groups: dict[str, tuple[str, ...]] = Field(
        {}, exclude_if=lambda groups: not groups, description="The videos of each surgeon, patient or hospital."
    )
    generated: bool = False

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        for names in (self.phases, self.tools):
            if len({plain(name) for name in names} - {""}) < len(names) or not "".join(names).isprintable():
                raise ValueError(f"names must be printable and differ in their letters or digits: {list(names)}")
        return self

    @classmethod
    def read(cls, file: Path | None, **overrides: object) -> Self:
        """From `file`, with each override that is not None taking precedence."""
        written = (read_yaml(file) or {}) if file else {}
        if isinstance(written, dict):
            written |= {key: value for key, value in overrides.items() if value is not None}
            if written.get("tools", ()) in (None, "none"):
                written["tools"] = ()
        return cls.parse(written, str(file or "dataset"))


def dataset_file(*folders: Path) -> Path | None:
    """The first `dataset.yaml` in one of `folders`."""
    candidates = (folder / name for folder in folders for name in ("dataset.yaml", "dataset.yml"))
    return next((file for file in candidates if file.is_file()), None)
