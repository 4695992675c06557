"""The settings of one phase network, and of the set of them that a cascade needs."""

from collections.abc import Collection
from typing import Any, Literal, Self

import torch
from pydantic import Field, field_serializer, field_validator

from cholec.errors import InputError
from cholec.settings import Settings, refuse_unknown
from cholec.temporal.base import Architecture, PhaseModel, Training
from cholec.temporal.reading import Reader, Reading
from cholec.temporal.registry import architecture_named, name_of

Context = Literal["full", "clip"]


class Network(Settings):
    architecture: Architecture
    training: Training
    reading: Reading = Reading()

    @field_validator("architecture", mode="before")
    @classmethod
    def _by_name(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ((name, settings),) = value.items()
        return architecture_named(name).model_validate(settings)

    @field_serializer("architecture")
    def _with_name(self, architecture: Architecture) -> dict[str, Any]:
        return {self.name: architecture.model_dump(mode="json")}

    @property
    def name(self) -> str:
        return name_of(self.architecture)

    @classmethod
    def from_section(cls, section: dict[str, Any], where: str, other_keys: tuple[str, ...] = ()) -> Self:
        """From a space's flat form, where `architecture` is a name and its settings stand beside the training's."""
        name = section.get("architecture", "tecno")
        if isinstance(name, dict) and len(name) == 1:  # {lstm: {hidden: 64}}
            ((name, body),) = name.items()
            section = (body if isinstance(body, dict) else {}) | section
        kind = architecture_named(name, f"{where}.architecture")
        keys = [*kind.model_fields, *Reading.model_fields, *Training.model_fields]
        refuse_unknown(section, ["architecture", *keys, *other_keys], where)

        def part(settings: type[Settings], taken: Collection[str] = ()) -> Any:
            keys = (key for key in settings.model_fields if key in section and key not in taken)
            return settings.parse({key: section[key] for key in keys}, where)

        # A user's architecture may have a `stride` or `memory` of its own.
        return cls(architecture=part(kind), training=part(Training), reading=part(Reading, kind.model_fields))

    def flat(self) -> dict[str, Any]:
        """The inverse of `from_section`."""
        return {
            "architecture": self.name,
            **self.reading.model_dump(mode="json"),
            **self.architecture.model_dump(mode="json"),
            **self.training.model_dump(mode="json"),
        }

    def build(self, inputs: int, classes: int) -> PhaseModel:
        """The model that is trained and stored. It takes what `reading` makes of features of this width."""
        return self.architecture.build(self.reading.width(inputs), classes)

    def restore(self, weights: dict[str, torch.Tensor], inputs: int, classes: int, device: torch.device) -> PhaseModel:
        """A model that takes the features themselves."""
        model = self.build(inputs, classes)
        model.load_state_dict(weights)
        return Reader(self.reading, model).to(device).eval()

    def history_start(self, sample: int) -> int:
        """Where a video may be cut without changing the outputs from `sample` on."""
        return self.architecture.history_start(sample) if self.reading == Reading() else 0

    def frozen_base(self) -> "Network | None":
        base = self.architecture.frozen_base()
        return Network(architecture=base[0], training=base[1], reading=self.reading) if base else None


class _Context(Settings):
    context: Context = "full"


class Ensemble(Settings):
    ensemble: int = Field(1, ge=1, le=16, description="Above 1, the best trials' baselines so far join this one's.")


class PhaseModels(Ensemble):
    baseline: Network
    companions: tuple[Network, ...] = ()  # up to `ensemble - 1` more baselines, which the search fills in
    transition: Network
    context: Context

    @property
    def members(self) -> tuple[Network, ...]:
        """The networks whose mean probabilities are the cascade's baseline."""
        return self.baseline, *self.companions

    @classmethod
    def from_section(cls, section: dict[str, Any], where: str, other_keys: tuple[str, ...] = ()) -> Self:
        """Transition models are like the baseline, but for what the section says under `transition`."""
        baseline = Network.from_section(section, where, ("transition", "ensemble", *other_keys))
        ensemble = Ensemble.parse({"ensemble": section.get("ensemble", 1)}, where).ensemble
        changes, where = section.get("transition") or {}, f"{where}.transition"
        if not isinstance(changes, dict):
            raise InputError(f"{where}: expected settings, such as {{context: clip}}.")
        shared = baseline.reading.model_dump() | baseline.training.model_dump()
        inherited = shared if "architecture" in changes else baseline.flat()
        if changes.get("context") == "clip" and baseline.reading.memory != "none":
            inherited |= {"memory": "none"}  # a clip's totals would start at its first sample, and a video's do not
        nested = {
            key: inherited[key] | value
            for key, value in changes.items()
            if isinstance(value, dict) and isinstance(inherited.get(key), dict)
        }
        return cls(
            ensemble=ensemble,
            baseline=baseline,
            transition=Network.from_section(inherited | changes | nested, where, ("context",)),
            context=_Context.parse({"context": changes.get("context", "full")}, where).context,
        )
