"""The finished model: frames in, phases out, in batch or as a stream."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import ClassVar, Literal

import cv2
import numpy as np
import torch
from safetensors.torch import load_file, save

from cholec.backbones.features import Extractor
from cholec.backbones.images import in_batches
from cholec.backbones.settings import Input, View
from cholec.cascade.calibration import confidence, ensemble_logits
from cholec.cascade.rule import Decoder
from cholec.cascade.strategies import Evidence, Strategy, pair_pick, pair_picks
from cholec.data.frames import prepare_frame
from cholec.data.inputs import Samples, open_features, open_pictures, open_tools
from cholec.device import Precision, default_device, usable_precision
from cholec.errors import InputError
from cholec.learning import under
from cholec.prediction import Prediction
from cholec.settings import Migration, Settings
from cholec.temporal.base import PhaseModel, State
from cholec.temporal.migration import without_loss_stride
from cholec.temporal.network import PhaseModels
from cholec.temporal.training import infer

_CHUNK = 512  # samples of features at a time, which bounds memory on any length of video
_BACKLOG = 64  # samples by which a transition model that is not consulted may fall behind


class Description(Settings):
    """All of a model but its weights. It is stored as `recognizer.json`."""

    format: Literal[2] = 2
    migrations: ClassVar[Mapping[int, Migration]] = {1: without_loss_stride}

    phases: tuple[str, ...]
    tools: tuple[str, ...]
    sample_rate: float
    fps: float  # the rate that the training data's frame numbers count in
    generated: bool  # trained on generated data
    input: Input
    view: View | None
    precision: Precision
    width: int  # of the features
    models: PhaseModels
    temperature: float
    strategy: Strategy


def member_names(count: int) -> list[str]:
    """Return the prefixes under which the weights of an ensemble of `count` baselines are stored."""
    return ["baseline", *(f"companion.{number}" for number in range(count - 1))]


class Recognizer:
    """A backbone, phase models and the cascade's settings, ready to predict.

    Args:
        description: What the parts are.
        weights: Their tensors, under `encoder.`, `baseline.`, `companion.<number>.` and `transition.<pair>.`.
        device: Where it runs, such as `cpu` or `cuda:1`. The default is a GPU if there is one.
    """

    def __init__(self, description: Description, weights: dict[str, torch.Tensor], device: str | None = None) -> None:
        self.description = description
        self.weights = weights
        self.device = torch.device(device) if device else default_device()
        self.extractor = None
        if description.view:
            precision = usable_precision(description.precision, self.device)
            self.extractor = Extractor(description.view, under("encoder.", weights), self.device, precision)

        models, width, classes = description.models, description.width, len(description.phases)
        self.members: list[PhaseModel] = []
        for name, network in zip(member_names(len(models.members)), models.members, strict=True):
            self.members.append(network.restore(under(f"{name}.", weights), width, classes, self.device))
        self.transitions: list[PhaseModel | None] = []  # None where the training videos lacked one of the two phases
        for pair in range(classes - 1):
            pair_weights = under(f"transition.{pair}.", weights)
            model = models.transition.restore(pair_weights, width, 2, self.device) if pair_weights else None
            self.transitions.append(model)

    def save(self, folder: Path) -> None:
        """Write `recognizer.json` and `weights.safetensors` into `folder`."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "recognizer.json").write_text(self.description.model_dump_json(indent=1), encoding="utf-8")
        (folder / "weights.safetensors").write_bytes(save(self.weights))

    @classmethod
    def load(cls, folder: str | Path, device: str | None = None) -> "Recognizer":
        """Read the model that `save` wrote into `folder`, in this release or an earlier one, and put it on `device`."""
        written = json.loads((Path(folder) / "recognizer.json").read_bytes())
        description = Description.parse_stored(written, folder)
        return cls(description, load_file(Path(folder) / "weights.safetensors"), device)

    def stream(self) -> "Stream":
        """Return a stream for one procedure, from its start."""
        return Stream(self)

    def predict(self, source: str | Path | bytes, fps: float | None = None) -> Prediction:
        """Return the phases of a whole recording.

        Args:
            source: A video (its path or bytes), a frame folder, or the tool or features file that the model reads.
            fps: The rate that numbered files or rows count in, where that is not the training data's.
        """
        source = source if isinstance(source, bytes) else Path(source)
        if isinstance(source, Path) and not source.exists():
            raise InputError(f"{source}: no such file or folder.")
        if fps is not None and not 0 < fps < np.inf:
            raise InputError("fps must be above 0.")
        prediction = self.label(self._open(source, fps))
        return replace(prediction, source=source.absolute()) if isinstance(source, Path) else prediction

    def _open(self, source: Path | bytes, fps: float | None) -> Samples:
        description = self.description
        rate = description.sample_rate
        if description.input == "pixels":
            return open_pictures(source, rate, fps, description.fps)
        if isinstance(source, bytes):
            raise InputError("This model does not read pictures.")
        if description.input == "tool_signals":
            return open_tools(source, description.tools, rate, fps, description.fps)
        return open_features(source, rate, fps or description.fps, description.width)

    def evidence(self, features: np.ndarray, truth: np.ndarray) -> Evidence:
        """Return what every network says about a whole video's (T, width) `features`, beside its (T,) `truth`."""
        logits = ensemble_logits([infer(model, features) for model in self.members])
        pair_logits = [infer(model, features) if model else None for model in self.transitions]
        return Evidence(truth, logits, pair_picks(logits, pair_logits), self.description.temperature)

    def label(self, samples: Samples) -> Prediction:
        """Return the phases of `samples`, which are read a chunk at a time."""
        stream = self.stream()
        answers = [stream.extend(chunk) for chunk in self.features(samples.items)]
        ids, confidences, deciders = (np.concatenate(parts) for parts in zip(*answers, strict=True))
        description = self.description
        return Prediction(description.phases, description.sample_rate, samples.frames, ids, confidences, deciders)

    def features(self, items: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield chunks of (B, width) features for `items`, which are BGR pictures or else rows of features.

        Pictures take every lossy step that training saw: crop, resize, JPEG and 16 bits.
        """
        if self.extractor:
            items = chain.from_iterable(self.extractor.batches(map(prepare_frame, items)))
        for rows in in_batches(items, _CHUNK):
            chunk = np.array(rows, np.float16)
            if chunk.shape[1:] != (self.description.width,) or not np.isfinite(chunk).all():
                raise InputError(f"This model takes {self.description.width} finite numbers for each sample.")
            yield chunk


@dataclass(frozen=True)
class Step:
    """A stream's answer for one sample."""

    phase: str
    confidence: float  # the baseline's, calibrated
    decided_by: str


class _LazyPicks:
    """The transition models' (B, K-1) phases, of which a column is computed when the rule first reads it."""

    def __init__(self, shape: tuple[int, int], column: Callable[[int], np.ndarray]) -> None:
        self.shape = shape
        self._column = cache(column)

    def __getitem__(self, place: tuple[int, int]) -> int:
        sample, pair = place
        return self._column(int(pair))[sample]


class Stream:
    """Takes samples at the model's `sample_rate`. Its memory, and its cost for each, do not grow.

    A transition model runs when the rule consults it, and first catches up on the samples that it has not read.
    """

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._description = recognizer.description
        strategy = recognizer.description.strategy
        self._state: State = {}
        consulted = recognizer.transitions if any(strategy.thresholds) else []
        self._unread: dict[PhaseModel, list[torch.Tensor]] = {model: [] for model in consulted if model}
        self._decoder = Decoder(strategy.buffer_size, strategy.thresholds, compiled=False)

    def push(self, sample: np.ndarray) -> Step:
        """Return the phase now. `sample` is an (H, W, 3) uint8 RGB frame or, without a backbone, a row of features."""
        sample = np.asarray(sample)
        extractor = self._recognizer.extractor
        if extractor:
            if sample.dtype != np.uint8 or sample.ndim != 3 or sample.shape[2] != 3 or not sample.size:
                raise InputError(f"A frame must be (H, W, 3) uint8 RGB; got {sample.shape} {sample.dtype}.")
            features = extractor.batch([prepare_frame(cv2.cvtColor(sample, cv2.COLOR_RGB2BGR))])
        else:
            (features,) = self._recognizer.features([sample])
        description = self._description
        answer = Prediction(description.phases, description.sample_rate, np.zeros(1), *self.extend(features))
        return Step(answer.phases[0], float(answer.confidence[0]), answer.decided_by[0])

    @torch.inference_mode()
    def extend(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the phase ids, confidences and deciders for the next (B, width) `features`."""
        rows = torch.tensor(features, dtype=torch.float32, device=self._recognizer.device)
        logits = ensemble_logits([self._run(model, rows) for model in self._recognizer.members])
        confidences = confidence(logits, self._description.temperature)
        for unread in self._unread.values():
            unread.append(rows)

        transitions = self._recognizer.transitions

        def column(pair: int) -> np.ndarray:
            model = transitions[pair]
            pair_logits = self._catch_up(model)[-len(rows) :] if model else None
            return pair_pick(pair, logits, pair_logits)

        picks = _LazyPicks((len(rows), len(transitions)), column)
        ids, deciders = self._decoder.extend(logits.argmax(axis=1), confidences, picks)
        self._limit_backlog(len(rows))
        return ids, confidences, deciders

    def _limit_backlog(self, chunk_size: int) -> None:
        behind = [model for model, chunks in self._unread.items() if len(chunks) * chunk_size >= _BACKLOG]
        behind.sort(key=lambda model: len(self._unread[model]), reverse=True)
        for model in behind[:chunk_size]:  # after a single sample just one, so that no step pays for all
            self._catch_up(model)

    def _run(self, model: PhaseModel, rows: torch.Tensor) -> np.ndarray:
        return model(rows, self._state)[-1].cpu().numpy()

    def _catch_up(self, model: PhaseModel) -> np.ndarray:
        """Run the model on all that it has not read. A few samples at once cost about as much as one."""
        rows = torch.cat(self._unread[model])
        self._unread[model] = []
        return self._run(model, rows)
