"""The settings of one phase network, and of the set of them that a cascade needs."""

import json
from collections.abc import Iterable
from typing import Any, Literal, Self

import torch
from pydantic import Field, field_serializer, field_validator

from cholec.errors import InputError
from cholec.settings import Document, Settings, Tree, refuse_unknown
from cholec.temporal.base import Architecture, PhaseModel, Training
from cholec.temporal.reading import Reader, Reading
from cholec.temporal.registry import architecture_named, name_of

Context = Literal["full", "clip"]


def _only(section: Tree, keys: Iterable[str]) -> Tree:
    return {key: section[key] for key in keys if key in section}


def _shown(value: object) -> str:
    return json.dumps(value, default=str)[:80]


def _flattened(section: Tree, where: str, other_keys: tuple[str, ...] = ()) -> Tree:
    """Turn `architecture: {lstm: {hidden: 64}}` into `architecture: lstm` beside `hidden: 64`.

    A key that also stands in the section itself keeps the section's value, since that is where `--set` writes.
    """
    named = section.get("architecture")
    if not isinstance(named, dict) or len(named) != 1:
        return section
    ((name, body),) = named.items()
    if body is None:
        body = {}
    if not isinstance(body, dict):
        raise InputError(f"{where}.architecture.{name}: expected its settings, or nothing (got {_shown(body)}).")
    for key in ("architecture", *other_keys):
        if key in body:
            raise InputError(f"{where}.architecture.{name}: '{key}' belongs directly under {where}.")
    return body | section | {"architecture": name}


class Network(Settings):
    """One phase network: what it is, how it is trained, and how it reads a video."""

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
    def _with_name(self, architecture: Architecture) -> Document:
        return {self.name: architecture.model_dump(mode="json")}

    @property
    def name(self) -> str:
        """The architecture's name, as a space writes it."""
        return name_of(self.architecture)

    @classmethod
    def from_section(cls, section: Tree, where: str, other_keys: tuple[str, ...] = ()) -> Self:
        """Validate a space's flat form, in which `architecture` is a name and all other settings stand beside it.

        Args:
            section: The settings, with no distribution left among them.
            where: The section's key, with which messages start.
            other_keys: Keys that may stand in the section, but are the caller's to read.
        """
        section = _flattened(section, where, other_keys)
        kind = architecture_named(section.get("architecture", "tecno"), f"{where}.architecture")
        # A user's architecture may have a `stride` or `memory` of its own.
        reading_keys = [key for key in Reading.model_fields if key not in kind.model_fields]
        valid = ["architecture", *kind.model_fields, *reading_keys, *Training.model_fields, *other_keys]
        refuse_unknown(section, valid, where)
        return cls(
            architecture=kind.parse(_only(section, kind.model_fields), where),
            training=Training.parse(_only(section, Training.model_fields), where),
            reading=Reading.parse(_only(section, reading_keys), where),
        )

    def flat(self) -> Tree:
        """Return the section from which `from_section` makes this network."""
        return {
            "architecture": self.name,
            **self.reading.model_dump(mode="json"),
            **self.architecture.model_dump(mode="json"),
            **self.training.model_dump(mode="json"),
        }

    def build(self, inputs: int, classes: int) -> PhaseModel:
        """Return the model that is trained and stored, for features `inputs` wide and so many `classes`.

        It takes the steps that `reading` makes of those features.
        """
        return self.architecture.build(self.reading.width(inputs), classes)

    def restore(self, weights: dict[str, torch.Tensor], inputs: int, classes: int, device: torch.device) -> PhaseModel:
        """Return a trained model, in evaluation mode, that takes the features themselves.

        Args:
            weights: The state of a model from `build`.
            inputs: The width of the features.
            classes: The number of phases.
            device: Where the model is put.
        """
        model = self.build(inputs, classes)
        model.load_state_dict(weights)
        return Reader(self.reading, model).to(device).eval()

    def history_start(self, sample: int) -> int:
        """Return the index at which a video may be cut without changing the outputs from `sample` on."""
        return self.architecture.history_start(sample) if self.reading == Reading() else 0

    def frozen_base(self) -> "Network | None":
        """Return the network that must be trained before this one, if there is one."""
        base = self.architecture.frozen_base()
        if base is None:
            return None
        architecture, training = base
        return Network(architecture=architecture, training=training, reading=self.reading)


class _Context(Settings):
    context: Context = "full"


class Ensemble(Settings):
    ensemble: int = Field(1, ge=1, le=16, description="Above 1, the best trials' baselines so far join this one's.")


class PhaseModels(Ensemble):
    """The baseline, which tells all phases apart, and the transition model that each pair of phases gets."""

    baseline: Network
    companions: tuple[Network, ...] = ()  # the ensemble's other members, up to `ensemble - 1`; the search fills them in
    transition: Network
    context: Context

    @property
    def members(self) -> tuple[Network, ...]:
        """The networks whose mean probabilities are the cascade's baseline."""
        return self.baseline, *self.companions

    @classmethod
    def from_section(cls, section: Tree, where: str, other_keys: tuple[str, ...] = ()) -> Self:
        """Validate a space's section. Transition models are like the baseline, but for what `transition` says.

        Args:
            section: The settings, with no distribution left among them.
            where: The section's key, with which messages start.
            other_keys: Keys that may stand in the section, but are the caller's to read.
        """
        section = _flattened(section, where, other_keys)
        baseline = Network.from_section(section, where, ("transition", "ensemble", *other_keys))
        ensemble = Ensemble.parse(_only(section, ["ensemble"]), where).ensemble

        where = f"{where}.transition"
        changes = _transition_changes(section.get("transition"), where)
        transition = Network.from_section(_transition_section(baseline, changes), where, ("context",))
        context = _Context.parse(_only(changes, ["context"]), where).context
        return cls(ensemble=ensemble, baseline=baseline, transition=transition, context=context)


def _transition_changes(written: object, where: str) -> Tree:
    if written is None:
        return {}
    if not isinstance(written, dict):
        raise InputError(
            f"{where}: expected settings, such as {{context: clip}} (got {_shown(written)}). Transition models are "
            "always trained. To keep the baseline's answers alone, set cascade.threshold to 0."
        )
    return _flattened(written, where)


def _transition_section(baseline: Network, changes: Tree) -> Tree:
    """Return the baseline's settings with `changes` made. Another architecture starts from its own defaults."""
    if "architecture" in changes:
        section = baseline.reading.model_dump() | baseline.training.model_dump()
    else:
        section = baseline.flat()
    if changes.get("context") == "clip" and baseline.reading.memory != "none":
        section["memory"] = "none"  # a clip's totals would start at its first sample, and a video's do not
    for key, value in changes.items():
        inherited = section.get(key)
        both_nested = isinstance(value, dict) and isinstance(inherited, dict)
        section[key] = section[key] | value if both_nested else value
    return section
