"""What a user can state about a kind of source file, and the questions that ask for it. See docs/data.md."""

import io
import shlex
from collections.abc import Mapping
from typing import ClassVar, Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat
from ruamel.yaml import YAML

from cholec.errors import InputError
from cholec.settings import Settings

Unit = Literal["frames", "seconds", "milliseconds", "minutes"]
Rows = Literal["frames", "segments", "starts", "events", "lines"]
Column = int | str  # a header or JSON field, or a place counted from 1; -1 is the last
SECONDS_IN: Mapping[Unit, float] = {"seconds": 1, "milliseconds": 0.001, "minutes": 60}
EACH_IS_A_VIDEO = "*"


class Question(InputError):
    """A refusal of a file that has several readings. `choices` maps the setting for each to what it means."""

    def __init__(self, message: str, choices: Mapping[str, str] | None = None) -> None:
        self.choices = dict(choices or {})
        lines = [f"  {setting}  # {meaning}" for setting, meaning in self.choices.items()]
        super().__init__("\n".join([message, *lines]))


class Form(Settings):
    """How one part of a dataset is written. What is left out is inferred, if it has only one reading."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    key: ClassVar[str]  # its section in dataset.yaml
    request: ClassVar[str] = "Put the line that is true in dataset.yaml, in place of any with the same key:"
    predicted: ClassVar[bool] = False  # it describes predictions, which must cover their video

    files: str | tuple[str, ...] | None = Field(None, description="Patterns of paths within the dataset's folder.")

    def _flow_yaml(self, settings: Mapping[str, object]) -> str:
        yaml, text = YAML(typ="safe", pure=True), io.StringIO()
        yaml.default_flow_style, yaml.width = True, 100_000
        yaml.dump(self.model_dump(mode="json", exclude_defaults=True) | dict(settings), text)
        return text.getvalue().strip()

    def line(self, **settings: object) -> str:
        """Return what the user would write to add `settings` to those that this form has."""
        return f"{self.key}: {self._flow_yaml(settings)}"

    def ask(self, problem: str, choices: Mapping[str, str]) -> Question:
        """Return the refusal that states `problem`, and offers the lines in `choices` with their meanings."""
        return Question(f"{problem} {self.request}" if choices else problem, choices)


class TimedForm(Form):
    """A part whose entries are numbered by frame or by time."""

    unit: Unit | None = None
    origin: NonNegativeFloat | None = Field(None, description="The number or time at which the video starts.")
    partial: bool = Field(False, description="It may end before its video does.")


class TableForm(TimedForm):
    """A part that is written as text tables, workbooks or JSON."""

    sheet: str | None = Field(None, description="The worksheet, or `*` where each is a video.")
    records: str | None = Field(None, description="The JSON field that holds the rows, or `*` where each is a video.")
    where: dict[Column, str] = Field({}, description="Only rows that hold these values are read.")
    video: Column | None = None
    start: Column | None = None
    step: PositiveFloat | None = Field(None, description="How long a row holds, where rows are frames.")
    decimal: Literal[".", ","] | None = None
    clock: Literal["h:mm:ss", "h:mm", "mm:ss:00"] | None = None


class PhaseForm(TableForm):
    """The phase annotations."""

    key = "phase_annotations"

    rows: Rows | None = None
    end: Column | None = None
    duration: Column | None = None
    phase: Column | None = None
    ends: Literal["inclusive", "exclusive"] | None = None
    ignore: tuple[str, ...] = Field((), description="Labels that are not phases.")


class TruthForm(PhaseForm):
    """The truth of `score`, whose form is given as an option."""

    key = "--truth-form"
    request = "Give the option that is true:"

    def line(self, **settings: object) -> str:
        """Return the option that adds `settings` to those that this form has."""
        return f"{self.key} {shlex.quote(self._flow_yaml(settings))}"


class PredictionForm(TruthForm):
    """The predictions of `score`."""

    key = "--form"
    predicted = True


class AgainstForm(PredictionForm):
    """The predictions that `score` compares with."""

    key = "--against-form"


class ToolForm(TableForm):
    """The tool annotations."""

    key = "tool_annotations"

    columns: tuple[Column, ...] | None = Field(None, description="One for each tool, in the order of `tools`.")
    present_from: float | None = Field(None, gt=0, le=1, description="The least value that counts as present.")


class PictureForm(TimedForm):
    """The video files or folders of frames. All but `files` concerns the numbers in the frames' names."""

    key = "videos"


class FeatureForm(Form):
    """The imported features."""

    key = "features"

    shape: Literal["samples-first", "width-first"] | None = None


class VideoTableForm(TableForm):
    """A table with a row for each video, which gives its length, its group or both."""

    key = "video_table"

    files: str
    video: Column
    length: Column | None = None
    group: Column | None = None
