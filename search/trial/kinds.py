"""The kinds and states of trials. They stand apart so that `cholec status` can name them without importing torch."""

from typing import Literal

Level = Literal["backbone", "phase_model"]
LEVELS: tuple[Level, ...] = ("backbone", "phase_model")
TrialStatus = Literal["running", "complete", "pruned", "failed"]
ChosenBy = Literal["search", "confirmation", "user"]
ParamValue = bool | int | float | str | None
Params = dict[str, ParamValue]  # what a sampler chose, by each setting's path in the space
