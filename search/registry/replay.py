"""Checking that a packaged model gives what the search scored, before it is registered.

The backbone and the phase models are checked one after the other, each on the input that it had in the search. The
rounding of a 16-bit backbone therefore cannot build up in a recurrent model and pass for a fault.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cholec.cascade.calibration import confidence
from cholec.cascade.rule import BASELINE, Decoder
from cholec.cascade.strategies import Evidence, Strategy
from cholec.data.frames import FrameStore
from cholec.errors import InputError
from cholec.recognizer import Recognizer
from search.errors import one_line
from search.registry.packaging import Package
from search.results.finalists import Finalist
from search.trial.chain import Run

_BACKBONE_FRAMES = 32  # a backbone reads each frame by itself, so a few show whether it is the same one
_SINGLE_SAMPLES = 16  # the stream starts as a live one does
_CHUNK = 64  # a model that looks ahead goes wrong at the end of each chunk
_LOGIT_PER_PROBABILITY = 4  # the slope of a logit at a probability of one half


@dataclass(frozen=True)
class Tolerance:
    """How far two computations of the same thing may differ."""

    confidence: float
    features: float  # as a share of their norm


EXACT = Tolerance(confidence=0.001, features=0.005)
# On a GPU or in 16 bits. bf16 moves MobileNetV3's features by 10%, and another frame's are about 90% away.
ROUNDED = Tolerance(confidence=0.03, features=0.3)


@dataclass(frozen=True)
class Replayed:
    """A stream's answer for each sample of a video."""

    ids: np.ndarray
    confidence: np.ndarray
    deciders: np.ndarray

    @classmethod
    def of(cls, recognizer: Recognizer, features: np.ndarray) -> Self:
        """Stream the (T, width) `features` through `recognizer`."""
        stream = recognizer.stream()
        cuts = [*range(1, _SINGLE_SAMPLES), *range(_SINGLE_SAMPLES, len(features), _CHUNK)]
        chunks = np.split(np.asarray(features, np.float16), cuts)
        answers = [stream.extend(chunk) for chunk in chunks if len(chunk)]
        return cls(*map(np.concatenate, zip(*answers, strict=True)))


def refuse_unless_as_scored(package: Package, finalist: Finalist, run: Run) -> None:
    """Replay the shortest validation video, and raise `InputError` unless the packaged model gives what was scored.

    Args:
        package: The model's files, from which its code is loaded too.
        finalist: The trial that it comes from.
        run: That trial's features and outputs, as the search computed them.
    """
    plan = finalist.search.plan
    video = min(plan.split.val, key=lambda name: plan.data.videos[name].samples)
    features = run.features[video]
    frames = None
    if finalist.recipe.source.settings.input == "pixels":
        frames = finalist.search.stages().dataset.frames(video)
    refusal = f"Trial {finalist.record.number} was not registered, because its packaged model"

    try:
        recognizer = package.load_as_mlflow_does()
        replayed = Replayed.of(recognizer, features)
        feature_error = _feature_error(recognizer, frames, features) if frames else 0
    except Exception as error:  # a user's own architecture may raise anything
        raise InputError(
            f"{refusal} does not run: {type(error).__name__}: {one_line(error)}\n"
            "A model carries the code of your own architecture, but no other files of its package."
        ) from error

    on_cpus = recognizer.device.type == "cpu" and finalist.record.outcome.device.endswith("cpu")
    tolerance = EXACT if on_cpus else ROUNDED
    backbone_tolerance = tolerance if recognizer.description.precision == "fp32" else ROUNDED
    if not feature_error <= backbone_tolerance.features:
        raise InputError(f"{refusal} gives features for {video} that are {feature_error:.1%} off those of the search.")

    index = plan.split.val.index(video)
    pair_logits = [network.logits[index] if network else None for network in run.cascade.transitions]
    strategy = finalist.result.strategies["cascade"]
    wrong = disagreements(replayed, run.evidence[video], pair_logits, strategy, tolerance.confidence)
    if wrong.any():
        raise InputError(
            f"{refusal} does not give what the search scored on {video}: {wrong.sum()} of {len(wrong)} samples differ. "
            "An architecture of your own must not look ahead, must give the same in a stream as on a whole video, and "
            "must not have changed since the search."
        )


def disagreements(
    replayed: Replayed, scored: Evidence, pair_logits: Sequence[np.ndarray | None], strategy: Strategy, tolerance: float
) -> np.ndarray:
    """Return a (T,) mask of the samples at which rounding cannot explain what a stream answered.

    One near tie that falls the other way changes the cascade's buffer, and with it any number of later phases. So the
    rule is run again on the scored outputs, with each near tie decided as the stream decided it.

    Args:
        replayed: What the stream answered.
        scored: What the networks said in the search.
        pair_logits: Each transition model's (T, 2) logits in the search, or None for a pair that has no model.
        strategy: The cascade's settings.
        tolerance: How far a probability may be off.
    """
    tie_gap = _LOGIT_PER_PROBABILITY * tolerance
    thresholds = np.array(strategy.thresholds)
    confidences = confidence(scored.logits, scored.temperature)
    baseline, picks = scored.baseline.copy(), scored.picks.copy()
    trusted = confidences > thresholds[baseline]

    for sample, (phase, decider) in enumerate(zip(replayed.ids, replayed.deciders, strict=True)):
        logits = scored.logits[sample]
        could_lead = logits >= logits.max() - tie_gap
        if decider == BASELINE:
            if could_lead[phase] and confidences[sample] + tolerance > thresholds[phase]:
                baseline[sample], trusted[sample] = phase, True
            continue
        if confidences[sample] - tolerance <= thresholds[could_lead].max():
            trusted[sample] = False
        own_logits = pair_logits[decider]
        first, second = logits[decider : decider + 2] if own_logits is None else own_logits[sample]
        if abs(first - second) <= tie_gap:
            picks[sample, decider] = phase

    decoder = Decoder(strategy.buffer_size, strategy.thresholds, compiled=False)
    expected, _ = decoder.extend(baseline, np.where(trusted, np.inf, -np.inf), picks)
    close = np.abs(replayed.confidence - confidences) <= tolerance
    return (expected != replayed.ids) | ~close


def _feature_error(recognizer: Recognizer, frames: FrameStore, scored: np.ndarray) -> float:
    """Return the relative distance of the backbone's features from the `scored` ones, over some frames."""
    assert recognizer.extractor
    samples = np.unique(np.linspace(0, len(scored) - 1, _BACKBONE_FRAMES).astype(int))
    batches = recognizer.extractor.batches(frames[sample] for sample in samples)
    features = np.concatenate(list(batches)).astype(float)
    expected = scored[samples].astype(float)
    norm = np.linalg.norm(expected) + np.finfo(float).tiny
    return float(np.linalg.norm(features - expected) / norm)
