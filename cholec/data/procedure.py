"""What is stored about a dataset: its phases, tools, rates, split and groups. The defaults are Cholec80's."""

import re
import unicodedata
from collections.abc import Collection
from typing import Literal, Self

from pydantic import ConfigDict, Field, PositiveFloat, model_validator

from cholec.settings import Document, Settings, Tree

UNLABELLED = -1
CHOLEC80_FPS = 25.0
USUAL_RATES = (25, 30, 1, 2, 3, 5, 10, 15, 20, 24, 50, 60, 29.97, 59.94, 0.5, 0.25, 0.2)  # of frames, commonest first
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
    """Return `name` without its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFC", name).casefold())


class Procedure(Settings):
    """The keys of `dataset.yaml` that still matter once its files are read. Every manifest and plan holds one."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    phases: tuple[str, ...] = Field(CHOLEC80_PHASES, min_length=2, max_length=100)
    tools: tuple[str, ...] = Field(CHOLEC80_TOOLS, max_length=100)
    fps: PositiveFloat | None = Field(None, description="The rate that frame numbers count in.")
    sample_rate: float | None = Field(None, gt=0, le=60, description="Samples a second.")
    first_id: Literal[0, 1] | None = Field(None, description="The id of the first phase, where files hold ids.")
    split: str | Tree | None = None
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
            distinct = set(map(plain, names)) - {""}
            if len(distinct) < len(names) or not "".join(names).isprintable():
                raise ValueError(f"names must be printable and differ in their letters or digits: {list(names)}")
        return self

    def for_export(self, videos: Collection[str]) -> Document:
        """Return the `dataset.yaml` of a folder that holds just these `videos`, without the keys at their defaults."""
        groups = {}
        for name, members in self.groups.items():
            exported = tuple(video for video in members if video in videos)
            if exported:
                groups[name] = exported
        return self.model_copy(update={"groups": groups}).model_dump(mode="json", exclude_defaults=True)
