"""Picking a finished trial, and turning it back into the model that was scored."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from cholec.errors import InputError
from cholec.recognizer import Description, Recognizer
from search.errors import SearchError
from search.plan import Search
from search.status.summary import search_status
from search.study.storage import ranked, read_records
from search.trial.chain import Cascade, Run, restore_trial
from search.trial.features import Features
from search.trial.kinds import ChosenBy
from search.trial.records import Recipe, Record, Result

_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Finalist:
    search: Search
    record: Record
    recipe: Recipe  # on the very features that were scored
    result: Result
    chosen_by: ChosenBy

    @classmethod
    def of(cls, search: Search, record: Record, chosen_by: ChosenBy) -> "Finalist":
        """Return the complete trial of `record` in `search`, with a note of what it was `chosen_by`."""
        result = record.outcome.result
        assert record.recipe and result
        return cls(search, record, record.recipe.with_source(result.source), result, chosen_by)

    def run(self) -> Run:
        """Restore the trial from the cache. What was pruned or damaged is trained again, and must score the same."""
        run = restore_trial(self.search.stages(), self.recipe, self.search.plan.more_folds, self.result.cache_keys)
        scores_now = run.result.evaluation.strategies["cascade"].per_video
        scores_then = self.result.evaluation.strategies["cascade"].per_video
        if not np.allclose(scores_now, scores_then, rtol=0, atol=_TOLERANCE):
            raise SearchError(
                f"Trial {self.record.number} is no longer whole in the cache, and training it again gave another model "
                f"({run.result.objective:.4f}, not {self.result.objective:.4f}). Pick another trial, or search again."
            )
        return run

    def recognizer(self, features: Features, cascade: Cascade) -> Recognizer:
        """Return the model that runs the networks of `cascade` on `features`, with this trial's N and t."""
        data = self.search.plan.data
        any_video = self.search.plan.split.val[0]
        backbone = self.recipe.source.settings
        reads_pictures = backbone.input == "pixels"
        parts = {name: network.weights() for name, network in cascade.networks.items()}
        if reads_pictures:
            parts["encoder"] = features.encoder_weights()
        description = Description(
            phases=data.procedure.phases,
            tools=data.procedure.tools,
            sample_rate=data.sample_rate,
            fps=data.videos[self.search.plan.split.train[0]].fps,
            generated=data.procedure.generated,
            input=backbone.input,
            view=backbone.view if reads_pictures else None,
            precision=features.precision if reads_pictures else "fp32",
            width=features[any_video].shape[1],
            models=self.recipe.models,
            temperature=cascade.temperature,
            strategy=self.result.strategies["cascade"],
        )
        weights: dict[str, Tensor] = {}
        for part, tensors in parts.items():
            weights |= {f"{part}.{name}": tensor for name, tensor in tensors.items()}
        return Recognizer(description, weights)


def pick(search: Search, trial: int | None = None) -> Finalist:
    """Return the `trial` of `search` if one is given, else its confirmed winner, else its best trial."""
    name = search.plan.name
    records = read_records(search, "phase_model")
    complete = ranked(records)
    if not complete:
        raise InputError(f"The search '{name}' has no complete trial yet. See `cholec status {name}`.")
    chosen_by: ChosenBy = "user"
    if trial is None:
        confirmation = search_status(name, workspace=search.workspace).confirmation
        chosen_by = "confirmation" if confirmation else "search"
        trial = confirmation.winner if confirmation else complete[0].number
    record = next((record for record in records if record.number == trial), None)
    if record is None or record.state != "complete":
        best = ", ".join(str(each.number) for each in complete[:10])
        raise InputError(f"Trial {trial} of '{name}' is {record.state if record else 'unknown'}. The best are: {best}.")
    return Finalist.of(search, record, chosen_by)
