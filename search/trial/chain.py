"""One trial: backbone, features, baseline, transition models, temperature, cascade."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cholec.cascade.calibration import ensemble_logits, fit_temperature
from cholec.cascade.evaluation import evaluate
from cholec.cascade.strategies import Evidence, pair_picks
from cholec.cascade.sweep import Sweep, choose_strategies
from cholec.data.procedure import UNLABELLED
from cholec.data.splits import Split
from cholec.learning import Epoch, OnEpoch
from cholec.metrics.protocols import accuracy
from cholec.recognizer import member_names
from cholec.temporal.network import PhaseModels
from search.trial.networks import Networks
from search.trial.records import Recipe, Result
from search.trial.stages import Features, Stages, Stored


class Watcher:
    """Told of a trial's progress. It stops the trial by raising."""

    def backbone_epoch(self, epoch: Epoch) -> None: ...

    def backbone_ready(self, features: Features) -> None: ...

    def baseline_epoch(self, epoch: Epoch) -> None: ...

    def fold_done(self, objective: float) -> None: ...


@dataclass(frozen=True)
class Cascade:
    members: list[Stored]  # the baseline, then its companions
    transitions: list[Stored | None]  # None where the training videos lack one of the pair's phases
    temperature: float

    @property
    def networks(self) -> dict[str, Stored]:
        """By their prefix in a recognizer's weights."""
        members = dict(zip(member_names(len(self.members)), self.members, strict=True))
        return members | {f"transition.{i}": own for i, own in enumerate(self.transitions) if own}


@dataclass(frozen=True)
class Run:
    features: Features
    cascade: Cascade  # of the search's own split
    evidence: dict[str, Evidence]  # for the validation videos of every fold
    result: Result


def _fit(
    stages: Stages, features: Features, models: PhaseModels, on_epoch: OnEpoch | None
) -> tuple[Cascade, dict[str, Evidence]]:
    networks = Networks(stages, features)
    members = [networks.trained(models.baseline, on_epoch=on_epoch), *map(networks.trained, models.companions)]
    transitions = [
        networks.trained(models.transition, (pair, models.context)) if networks.can_learn(pair) else None
        for pair in range(len(stages.dataset.manifest.procedure.phases) - 1)
    ]
    truths = list(map(stages.dataset.phases, stages.split.val))
    baseline = list(map(ensemble_logits, zip(*(member.logits for member in members), strict=True)))
    truth, logits = np.concatenate(truths), np.concatenate(baseline)
    temperature = fit_temperature(logits[truth != UNLABELLED], truth[truth != UNLABELLED])
    evidence = {
        video: Evidence(truths[i], own, pair_picks(own, [t.logits[i] if t else None for t in transitions]), temperature)
        for i, (video, own) in enumerate(zip(stages.split.val, baseline, strict=True))
    }
    return Cascade(members, transitions, temperature), evidence


def _judge(features: Features, cascades: list[Cascade], evidence: dict[str, Evidence], sweep: Sweep) -> Result:
    choices = choose_strategies(list(evidence.values()), sweep)
    own = (logits.argmax(axis=1) for cascade in cascades for logits in cascade.members[0].logits)
    return Result(
        own_accuracy=float(
            np.mean([accuracy(ids, video.truth) for ids, video in zip(own, evidence.values(), strict=True)])
        ),
        source=features.source,
        evaluation=evaluate(evidence, {name: choice.held_out for name, choice in choices.items()}),
        strategies={name: choice.kept for name, choice in choices.items()},
        temperature=cascades[0].temperature,
        backbone_epoch=features.backbone.best if features.backbone else None,
        cache_keys=[network.entry.path.name for cascade in cascades for network in cascade.networks.values()],
    )


def run_trial(stages: Stages, recipe: Recipe, more_folds: Sequence[Split] = (), watcher: Watcher | None = None) -> Run:
    watcher = watcher or Watcher()
    features = stages.features(recipe.source, watcher.backbone_epoch)
    watcher.backbone_ready(features)
    features.share_work(stages.split.seen)
    cascade, evidence = _fit(stages, features, recipe.models, watcher.baseline_epoch)
    cascades = [cascade]
    for fold in more_folds:
        watcher.fold_done(_judge(features, cascades, evidence, recipe.sweep).objective)
        another, more = _fit(replace(stages, split=fold), features, recipe.models, None)
        cascades, evidence = [*cascades, another], evidence | more
    return Run(features, cascade, evidence, _judge(features, cascades, evidence, recipe.sweep))


def refit(stages: Stages, recipe: Recipe, run: Run) -> tuple[Features, Cascade]:
    """Every stage again, on training plus validation videos, for the epochs that `run` chose."""
    stages, models, chosen = replace(stages, split=stages.split.for_refit()), recipe.models, run.cascade
    untrained = run.features.source.untrained()
    features = stages.features(
        untrained, stop_after=run.features.backbone.best.number if run.features.backbone else None
    )
    networks = Networks(stages, features)
    members = [
        networks.trained(network, epochs=own.best_epochs)
        for network, own in zip(models.members, chosen.members, strict=True)
    ]
    transitions = [
        networks.trained(models.transition, (pair, models.context), epochs=own.best_epochs) if own else None
        for pair, own in enumerate(chosen.transitions)
    ]
    return features, Cascade(members, transitions, chosen.temperature)
