"""Where features come from, and how the network that makes them is trained."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from cholec.learning import Optimization
from cholec.settings import Fraction, Settings

Input = Literal["pixels", "tool_signals", "imported"]
FROZEN_SETTINGS = {"model", "weights", "task", "image_size", "normalization", "crop"}  # the rest are for training


class View(Settings):
    """All that is needed, besides weights, to turn a prepared frame into features."""

    model: str
    image_size: int
    centre_crop: bool
    normalization: Literal["pretrained", "cholec80"]


class Backbone(Optimization):
    """One backbone's settings, as a space's `backbone` section gives them."""

    model: str = Field("resnet50.tv_in1k", description="A timm model, `tool_signals` or `imported`.")
    weights: str = Field("pretrained", description="`pretrained`, `random`, or the path of a file.")
    task: Literal["frozen", "phase", "tools", "both"] = "frozen"
    tool_weight: PositiveFloat = Field(1, description="Of the tool loss, a mean over tools, beside the phase loss.")
    image_size: int = Field(224, ge=32, le=1024)
    normalization: Literal["pretrained", "cholec80"] = "pretrained"
    batch_size: int = Field(64, ge=2, le=4096)
    frozen_stages: int = Field(0, ge=0, description="The stem counts as the first.")
    head_hidden: int = Field(0, ge=0, le=8192, description="A hidden layer in the phase head.")
    head_lr_multiple: PositiveFloat = 1
    clip_length: int = Field(1, ge=1, le=256, description="Above 1, it trains on clips of this many samples.")
    crop: Literal["shift", "resized", "none"] = "shift"
    flip: bool = True
    color_jitter: Fraction = 0.1
    rotation: float = Field(5, ge=0, le=180, description="Degrees.")

    @model_validator(mode="after")
    def _go_together(self) -> Self:
        if self.input != "pixels" and self.trains:
            raise ValueError(f"'{self.model}' has no network to train, so its task must be frozen.")
        if self.clip_length > 1 and (not self.learns_phases or self.clip_length > self.batch_size):
            raise ValueError("clip_length needs the task phase or both, and a batch_size that holds a clip.")
        return self

    @property
    def input(self) -> Input:
        """What a model on this backbone reads."""
        if self.model == "tool_signals":
            return "tool_signals"
        if self.model == "imported":
            return "imported"
        return "pixels"

    @property
    def trains(self) -> bool:
        return self.task != "frozen"

    @property
    def learns_phases(self) -> bool:
        return self.task in ("phase", "both")

    @property
    def learns_tools(self) -> bool:
        return self.task in ("tools", "both")

    @property
    def view(self) -> View:
        return View(
            model=self.model,
            image_size=self.image_size,
            centre_crop=self.crop == "shift",
            normalization=self.normalization,
        )

    def in_effect(self) -> dict[str, object]:
        """Return the settings that make a difference to this backbone."""
        if self.input != "pixels":
            return {"model": self.model}
        return self.model_dump(mode="json", include=None if self.trains else FROZEN_SETTINGS)
