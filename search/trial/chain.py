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
from cholec.device import default_device
from cholec.learning import Epoch, OnEpoch
from cholec.metrics.protocols import accuracy
from cholec.recognizer import member_names
from cholec.temporal.network import PhaseModels
from cholec.temporal.training import infer
from search.trial.backbones import ready_backbone
from search.trial.features import Features, features_of, share_the_work
from search.trial.networks import Networks, learnable_pairs
from search.trial.plugins import require_unchanged
from search.trial.records import Recipe, Result
from search.trial.sources import MadeFeatures, for_retraining
from search.trial.stages import CachedNetwork, Stages

_ROUNDING = 0.01  # by which a network's logits may differ on another device, as a share of their norm


class Watcher:
    """Is told of a trial's progress, and stops the trial by raising."""

    def backbone_epoch(self, epoch: Epoch) -> None:
        """The backbone has finished `epoch`."""

    def backbone_ready(self, source: MadeFeatures) -> None:
        """The backbone is trained, and the features of `source` are about to be extracted."""

    def baseline_epoch(self, epoch: Epoch) -> None:
        """The first fold's baseline has finished `epoch`."""

    def fold_done(self, objective: float) -> None:
        """Another fold is about to start, and those so far have reached `objective`."""


@dataclass(frozen=True)
class Cascade:
    members: list[CachedNetwork]  # the baseline, then the rest of its ensemble
    transitions: list[CachedNetwork | None]  # None where the training videos lack one of the pair's phases
    temperature: float

    @property
    def networks(self) -> dict[str, CachedNetwork]:
        """The networks by their prefix in a recognizer's weights."""
        members = dict(zip(member_names(len(self.members)), self.members, strict=True))
        return members | {f"transition.{pair}": network for pair, network in enumerate(self.transitions) if network}


@dataclass(frozen=True)
class _Fold:
    cascade: Cascade
    evidence: dict[str, Evidence]  # for its validation videos


@dataclass(frozen=True)
class Run:
    features: Features
    cascade: Cascade  # of the search's own split
    evidence: dict[str, Evidence]  # for the validation videos of every fold
    result: Result


def run_trial(stages: Stages, recipe: Recipe, more_folds: Sequence[Split] = (), watcher: Watcher | None = None) -> Run:
    """Run every stage of a trial that the cache does not hold yet, and score it.

    Args:
        stages: The data, the split and the seed.
        recipe: What to train.
        more_folds: For cross-validation, the folds after the split itself.
        watcher: Is told of the progress, and may stop the trial.
    """
    watcher = watcher or Watcher()
    require_unchanged(stages.plugins, [recipe.models])
    backbone = ready_backbone(stages, recipe.source, watcher.backbone_epoch)
    watcher.backbone_ready(backbone.source)
    share_the_work(stages, backbone, stages.split.seen)
    features = features_of(stages, backbone)
    folds = [_train_fold(stages, features, recipe.models, watcher.baseline_epoch)]
    for split in more_folds:
        watcher.fold_done(_scored(features, folds, recipe.sweep).result.objective)
        folds.append(_train_fold(replace(stages, split=split), features, recipe.models))
    return _scored(features, folds, recipe.sweep)


def restore_trial(stages: Stages, recipe: Recipe, more_folds: Sequence[Split], cache_keys: Sequence[str]) -> Run:
    """Return a finished trial from the very networks that were scored, whichever release trained them.

    The first three arguments are those of `run_trial`, which trains it again if any of its `cache_keys` is gone,
    or if its backbone had to be trained again and came out differently.
    """
    entries = [stages.cache.get("network", key) for key in cache_keys]
    if not all(entries):
        return run_trial(stages, recipe, more_folds)
    require_unchanged(stages.plugins, [recipe.models])
    networks = (CachedNetwork(entry) for entry in entries if entry)
    folds = []
    for split in (stages.split, *more_folds):
        fold_stages = replace(stages, split=split)
        members = [next(networks) for _ in recipe.models.members]
        transitions = [next(networks) if learnable else None for learnable in learnable_pairs(fold_stages)]
        folds.append(_calibrated(fold_stages, members, transitions))
    features = features_of(stages, ready_backbone(stages, recipe.source))
    if features.backbone and not _still_gives_its_logits(stages, features, recipe.models, folds[0].cascade.members[0]):
        return run_trial(stages, recipe, more_folds)
    return _scored(features, folds, recipe.sweep)


def _still_gives_its_logits(stages: Stages, features: Features, models: PhaseModels, baseline: CachedNetwork) -> bool:
    rows = features[stages.split.val[0]]
    stored = baseline.logits[0]
    model = models.baseline.restore(baseline.weights(), rows.shape[1], stored.shape[1], default_device())
    return bool(np.linalg.norm(infer(model, rows) - stored) <= _ROUNDING * np.linalg.norm(stored))


def refit(stages: Stages, recipe: Recipe, run: Run) -> tuple[Features, Cascade]:
    """Train `recipe` again on the training plus validation videos of `stages`, for the epochs that `run` chose."""
    stages = replace(stages, split=stages.split.for_refit())
    models, chosen = recipe.models, run.cascade
    backbone_epochs = run.features.backbone.best.number if run.features.backbone else None
    backbone = ready_backbone(stages, for_retraining(run.features.source), stop_after=backbone_epochs)
    features = features_of(stages, backbone)
    networks = Networks(stages, features)
    members = [
        networks.trained(settings, epochs=member.best_epochs)
        for settings, member in zip(models.members, chosen.members, strict=True)
    ]
    transitions = [
        networks.trained(models.transition, (pair, models.context), epochs=network.best_epochs) if network else None
        for pair, network in enumerate(chosen.transitions)
    ]
    return features, Cascade(members, transitions, chosen.temperature)


def _train_fold(stages: Stages, features: Features, models: PhaseModels, on_epoch: OnEpoch | None = None) -> _Fold:
    networks = Networks(stages, features)
    baseline = networks.trained(models.baseline, on_epoch=on_epoch)
    other_members = [networks.trained(settings) for settings in models.members[1:]]
    transitions = [
        networks.trained(models.transition, (pair, models.context)) if learnable else None
        for pair, learnable in enumerate(learnable_pairs(stages))
    ]
    return _calibrated(stages, [baseline, *other_members], transitions)


def _calibrated(stages: Stages, members: list[CachedNetwork], transitions: list[CachedNetwork | None]) -> _Fold:
    videos = stages.split.val
    truths = [stages.dataset.phases(video) for video in videos]
    logits = [ensemble_logits([member.logits[index] for member in members]) for index in range(len(videos))]
    pooled_truth = np.concatenate(truths)
    labelled = pooled_truth != UNLABELLED
    temperature = fit_temperature(np.concatenate(logits)[labelled], pooled_truth[labelled])
    evidence = {}
    for index, video in enumerate(videos):
        pair_logits = [network.logits[index] if network else None for network in transitions]
        evidence[video] = Evidence(truths[index], logits[index], pair_picks(logits[index], pair_logits), temperature)
    return _Fold(Cascade(members, transitions, temperature), evidence)


def _scored(features: Features, folds: list[_Fold], sweep: Sweep) -> Run:
    evidence: dict[str, Evidence] = {}
    own_accuracies = []
    cache_keys = []
    for fold in folds:
        evidence |= fold.evidence
        cache_keys += [network.entry.key for network in fold.cascade.networks.values()]
        for logits, video in zip(fold.cascade.members[0].logits, fold.evidence.values(), strict=True):
            own_accuracies.append(accuracy(logits.argmax(axis=1), video.truth))
    choices = choose_strategies(list(evidence.values()), sweep)
    result = Result(
        source=features.source,
        evaluation=evaluate(evidence, {name: choice.held_out for name, choice in choices.items()}),
        strategies={name: choice.kept for name, choice in choices.items()},
        own_accuracy=float(np.mean(own_accuracies)),
        temperature=folds[0].cascade.temperature,
        backbone_epoch=features.backbone.best if features.backbone else None,
        cache_keys=cache_keys,
    )
    return Run(features, folds[0].cascade, evidence, result)
