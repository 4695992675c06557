"""The settings of one phase network, and of the set of them that a cascade needs."""

from typing import Any, Literal, Self

import torch
from pydantic import field_serializer, field_validator

from cholec.errors import InputError
from cholec.settings import Settings, refuse_unknown
from cholec.temporal.base import Architecture, PhaseModel, Training
from cholec.temporal.registry import architecture_named, name_of

Context = Literal["full", "clip"]


class Network(Settings):
    architecture: Architecture
    training: Training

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
        own = list(kind.model_fields)
        refuse_unknown(section, ["architecture", *own, *Training.model_fields, *other_keys], where)
        return cls(
            architecture=kind.parse({key: section[key] for key in own if key in section}, where),
            training=Training.parse({key: section[key] for key in Training.model_fields if key in section}, where),
        )

    def flat(self) -> dict[str, Any]:
        """The inverse of `from_section`."""
        return {
            "architecture": self.name,
            **self.architecture.model_dump(mode="json"),
            **self.training.model_dump(mode="json"),
        }

    def build(self, inputs: int, classes: int) -> PhaseModel:
        return self.architecture.build(inputs, classes)

    def restore(self, weights: dict[str, torch.Tensor], inputs: int, classes: int, device: torch.device) -> PhaseModel:
        model = self.build(inputs, classes)
        model.load_state_dict(weights)
        return model.to(device).eval()

    def frozen_base(self) -> "Network | None":
        base = self.architecture.frozen_base()
        return Network(architecture=base[0], training=base[1]) if base else None


class _Context(Settings):
    context: Context = "full"


class PhaseModels(Settings):
    baseline: Network
    transition: Network
    context: Context

    @classmethod
    def from_section(cls, section: dict[str, Any], where: str, other_keys: tuple[str, ...] = ()) -> Self:
        """Transition models are like the baseline, but for what the section says under `transition`."""
        baseline = Network.from_section(section, where, ("transition", *other_keys))
        changes, where = section.get("transition") or {}, f"{where}.transition"
        if not isinstance(changes, dict):
            raise InputError(f"{where}: expected settings, such as {{context: clip}}.")
        inherited = baseline.training.model_dump() if "architecture" in changes else baseline.flat()
        nested = {
            key: inherited[key] | value
            for key, value in changes.items()
            if isinstance(value, dict) and isinstance(inherited.get(key), dict)
        }
        return cls(
            baseline=baseline,
            transition=Network.from_section(inherited | changes | nested, where, ("context",)),
            context=_Context.parse({"context": changes.get("context", "full")}, where).context,
        )
