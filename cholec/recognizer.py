"""The finished model: frames in, phases out, in batch or as a stream."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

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
from cholec.settings import Settings
from cholec.temporal.base import PhaseModel, State
from cholec.temporal.network import PhaseModels
from cholec.temporal.training import infer

_CHUNK = 512  # samples of features at a time, which bounds memory on any length of video
_BACKLOG = 64  # samples by which a transition model that is not consulted may fall behind


class Description(Settings):
    format: Literal[1] = 1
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
    return ["baseline", *(f"companion.{number}" for number in range(count - 1))]


class Recognizer:
    """`weights` holds tensors under `encoder.`, `baseline.`, `companion.<number>.` and `transition.<pair>.`."""

    def __init__(self, description: Description, weights: dict[str, torch.Tensor], device: str | None = None) -> None:
        self.description, self.weights = description, weights
        self.device = torch.device(device) if device else default_device()
        self.extractor = None
        if description.view:
            precision = usable_precision(description.precision, self.device)
            self.extractor = Extractor(description.view, under("encoder.", weights), self.device, precision)
        models, width, classes = description.models, description.width, len(description.phases)
        self.members = [
            network.restore(under(f"{name}.", weights), width, classes, self.device)
            for name, network in zip(member_names(len(models.members)), models.members, strict=True)
        ]
        self.transitions = [
            models.transition.restore(own, width, 2, self.device)
            if (own := under(f"transition.{i}.", weights))
            else None
            for i in range(classes - 1)
        ]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "recognizer.json").write_text(self.description.model_dump_json(indent=1), encoding="utf-8")
        (folder / "weights.safetensors").write_bytes(save(self.weights))

    @classmethod
    def load(cls, folder: str | Path, device: str | None = None) -> "Recognizer":
        written = json.loads((Path(folder) / "recognizer.json").read_bytes())
        return cls(Description.parse_stored(written, folder), load_file(Path(folder) / "weights.safetensors"), device)

    def stream(self) -> "Stream":
        """For one procedure, from its start."""
        return Stream(self)

    def predict(self, source: str | Path | bytes, fps: float | None = None) -> Prediction:
        """Phases for a video (its path or bytes), a frame folder, or the tool or features file that the model reads.

        `fps` is the rate that numbered files or rows count in, where that is not the training data's.
        """
        about = self.description
        source = source if isinstance(source, bytes) else Path(source)
        if isinstance(source, Path) and not source.exists():
            raise InputError(f"{source}: no such file or folder.")
        if fps is not None and not 0 < fps < np.inf:
            raise InputError("fps must be above 0.")
        if about.input == "pixels":
            return self.label(open_pictures(source, about.sample_rate, fps, about.fps))
        if isinstance(source, bytes):
            raise InputError("This model does not read pictures.")
        if about.input == "tool_signals":
            return self.label(open_tools(source, about.tools, about.sample_rate, fps, about.fps))
        return self.label(open_features(source, about.sample_rate, fps or about.fps))

    def evidence(self, features: np.ndarray, truth: np.ndarray) -> Evidence:
        """What every network says about a whole video's (T, width) features."""
        logits = ensemble_logits([infer(model, features) for model in self.members])
        picks = pair_picks(logits, [infer(model, features) if model else None for model in self.transitions])
        return Evidence(truth, logits, picks, self.description.temperature)

    def label(self, samples: Samples) -> Prediction:
        stream, chunks = self.stream(), self.features(samples.items)
        ids, sure, deciders = map(np.concatenate, zip(*map(stream.extend, chunks), strict=True))
        return Prediction(self.description.phases, self.description.sample_rate, samples.frames, ids, sure, deciders)

    def features(self, items: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Chunks of (B, width). Pictures take every lossy step that training saw: crop, resize, JPEG, 16 bits."""
        if self.extractor:
            items = (row for batch in self.extractor.batches(map(prepare_frame, items)) for row in batch)
        for rows in in_batches(items, _CHUNK):
            chunk = np.array(rows, np.float16)
            if chunk.shape[1:] != (self.description.width,) or not np.isfinite(chunk).all():
                raise InputError(f"This model takes {self.description.width} finite numbers for each sample.")
            yield chunk


@dataclass(frozen=True)
class Step:
    phase: str
    confidence: float  # the baseline's, calibrated
    decided_by: str


class _Picks:
    """The transition models' (B, K-1) phases, of which a column is computed when the rule first reads it."""

    def __init__(self, shape: tuple[int, int], column: Callable[[int], np.ndarray]) -> None:
        self.shape, self._column = shape, cache(column)

    def __getitem__(self, place: tuple[int, int]) -> int:
        return self._column(int(place[1]))[place[0]]


class Stream:
    """Takes samples at the model's `sample_rate`. Its memory, and its cost for each, do not grow."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer, self._about = recognizer, recognizer.description
        self._state: State = {}
        consulted = recognizer.transitions if any(self._about.strategy.thresholds) else []
        self._unread: dict[PhaseModel, list[torch.Tensor]] = {model: [] for model in consulted if model}
        self._decoder = Decoder(self._about.strategy.buffer_size, self._about.strategy.thresholds, compiled=False)

    def push(self, sample: np.ndarray) -> Step:
        """The phase now, from an (H, W, 3) uint8 RGB frame or, for a model without a backbone, a row of features."""
        sample = np.asarray(sample)
        if extractor := self._recognizer.extractor:
            if sample.dtype != np.uint8 or sample.ndim != 3 or sample.shape[2] != 3 or not sample.size:
                raise InputError(f"A frame must be (H, W, 3) uint8 RGB; got {sample.shape} {sample.dtype}.")
            features = extractor.batch([prepare_frame(cv2.cvtColor(sample, cv2.COLOR_RGB2BGR))])
        else:
            (features,) = self._recognizer.features([sample])
        answer = Prediction(self._about.phases, self._about.sample_rate, np.zeros(1), *self.extend(features))
        return Step(answer.phases[0], float(answer.confidence[0]), answer.decided_by[0])

    @torch.inference_mode()
    def extend(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Phase ids, confidences and deciders for the next (B, width) features."""
        rows, transitions = (
            torch.tensor(features, dtype=torch.float32, device=self._recognizer.device),
            self._recognizer.transitions,
        )
        logits = ensemble_logits([self._run(model, rows) for model in self._recognizer.members])
        sure = confidence(logits, self._about.temperature)
        for unread in self._unread.values():
            unread.append(rows)

        def column(pair: int) -> np.ndarray:
            model = transitions[pair]
            return pair_pick(pair, logits, self._catch_up(model)[-len(rows) :] if model else None)

        ids, deciders = self._decoder.extend(logits.argmax(axis=1), sure, _Picks((len(rows), len(transitions)), column))
        behind = [model for model, unread in self._unread.items() if len(unread) >= _BACKLOG / len(rows)]
        behind.sort(key=lambda model: -len(self._unread[model]))
        for model in behind[: len(rows)]:  # after a single sample just one, so that no step pays for all
            self._catch_up(model)
        return ids, sure, deciders

    def _run(self, model: PhaseModel, rows: torch.Tensor) -> np.ndarray:
        return model(rows, self._state)[-1].cpu().numpy()

    def _catch_up(self, model: PhaseModel) -> np.ndarray:
        """A few samples at once cost about as much as one."""
        rows, self._unread[model] = torch.cat(self._unread[model]), []
        return self._run(model, rows)
