"""Picking a finished trial, and turning it back into the model that was scored."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cholec.errors import InputError
from cholec.recognizer import Description, Recognizer
from search.errors import SearchError
from search.plan import Search
from search.status.summary import search_status
from search.study.trials import ranked, read_records
from search.trial.chain import Cascade, Run, run_trial
from search.trial.records import Recipe, Record, Result
from search.trial.stages import Features

ChosenBy = Literal["search", "confirmation", "user"]
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Finalist:
    search: Search
    record: Record
    recipe: Recipe
    result: Result
    chosen_by: ChosenBy

    @classmethod
    def of(cls, search: Search, record: Record, chosen_by: ChosenBy) -> "Finalist":
        assert record.recipe and record.outcome.result
        recipe = record.recipe.model_copy(update={"source": record.outcome.result.source})
        return cls(search, record, recipe, record.outcome.result, chosen_by)

    def run(self) -> Run:
        """From the cache. Whatever was pruned or damaged there is trained again, and must score the same."""
        run = run_trial(self.search.stages(), self.recipe, self.search.plan.more_folds)
        now, then = (result.evaluation.strategies["cascade"].per_video for result in (run.result, self.result))
        if not np.allclose(now, then, rtol=0, atol=_TOLERANCE):
            raise SearchError(
                f"Trial {self.record.number} is no longer whole in the cache, and training it again gave another model "
                f"({run.result.objective:.4f}, not {self.result.objective:.4f}). Pick another trial, or search again."
            )
        return run

    def recognizer(self, features: Features, cascade: Cascade) -> Recognizer:
        data, split, backbone = self.search.plan.data, self.search.plan.split, self.recipe.source.settings
        parts = {name: network.weights() for name, network in cascade.networks.items()}
        if backbone.input == "pixels":
            parts["encoder"] = features.encoder_weights()
        description = Description(
            phases=data.procedure.phases,
            tools=data.procedure.tools,
            sample_rate=data.sample_rate,
            fps=data.videos[split.train[0]].fps,
            generated=data.procedure.generated,
            input=backbone.input,
            view=backbone.view if backbone.input == "pixels" else None,
            precision=features.precision if backbone.input == "pixels" else "fp32",
            width=features[split.train[0]].shape[1],
            models=self.recipe.models,
            temperature=cascade.temperature,
            strategy=self.result.strategies["cascade"],
        )
        weights = {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}
        return Recognizer(description, weights)


def pick(search: Search, trial: int | None = None) -> Finalist:
    """The given trial, else the confirmed winner, else the search's best."""
    name, records = search.plan.name, read_records(search, "phase_model")
    if not (complete := ranked(records)):
        raise InputError(f"The search '{name}' has no complete trial yet. See `cholec status {name}`.")
    chosen_by: ChosenBy = "user"
    if trial is None:
        confirmation = search_status(name, workspace=search.workspace)["confirmation"]
        trial, chosen_by = (confirmation["winner"], "confirmation") if confirmation else (complete[0].number, "search")
    record = next((record for record in records if record.number == trial), None)
    if record is None or record.state != "complete":
        best = ", ".join(str(each.number) for each in complete[:10])
        raise InputError(f"Trial {trial} of '{name}' is {record.state if record else 'unknown'}. The best are: {best}.")
    return Finalist.of(search, record, chosen_by)
