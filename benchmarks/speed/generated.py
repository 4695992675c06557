"""Stand-ins of the real size: generated features beside Cholec80's real labels, and untrained models."""

from pathlib import Path

import numpy as np
import torch

from benchmarks.speed.bench import Bench
from cholec.backbones.network import Encoder
from cholec.backbones.settings import View
from cholec.cascade.strategies import Strategy
from cholec.data.procedure import CHOLEC80_PHASES
from cholec.learning import snapshot
from cholec.recognizer import Description, Recognizer
from cholec.temporal.network import PhaseModels

CLASSES = len(CHOLEC80_PHASES)
WIDTH = 2048  # of ResNet-50's features
BUFFER_SIZE = 100
_FPS = 25


def real_labels(bench: Bench, videos: int) -> list[np.ndarray]:
    """Return the phase of each second, for so many of Cholec80's first `videos`."""
    labels = []
    for file in sorted((bench.data / "cholec80-labels" / "phase_annotations").glob("*.txt"))[:videos]:
        rows = file.read_text().splitlines()[1::_FPS]
        labels.append(np.array([CHOLEC80_PHASES.index(row.split()[1]) for row in rows]))
    return labels


def features_folder(folder: Path, labels: list[np.ndarray], width: int) -> Path:
    """Write a dataset of imported features, in which each phase has a mean of its own under noise.

    Args:
        folder: An empty folder, which is returned.
        labels: Each video's phases.
        width: The number of features.
    """
    rng = np.random.default_rng(0)
    means = rng.random((CLASSES, width), np.float32) * 3 / width**0.5
    for name in ("phase_annotations", "features"):
        (folder / name).mkdir()
    for number, phases in enumerate(labels, start=1):
        rows = "".join(f"{second}\t{phase}\n" for second, phase in enumerate(phases.tolist()))
        (folder / "phase_annotations" / f"video{number:03d}.txt").write_text(f"Time\tPhase\n{rows}")
        features = rng.random((len(phases), width), np.float32) - 0.5 + means[phases]
        np.save(folder / "features" / f"video{number:03d}.npy", features.astype(np.float16))
    (folder / "dataset.yaml").write_text("{features_trained_on: none, first_id: 0, generated: true}")
    return folder


def untrained_recognizer(view: View | None = None) -> Recognizer:
    """Return default TeCNOs with random weights, on the backbone of `view` or else on imported features.

    The threshold is 1, so a transition model is consulted at every sample.
    """
    torch.manual_seed(0)
    models = PhaseModels.from_section({}, "benchmark")
    parts: dict[str, torch.nn.Module] = {}
    width = WIDTH
    if view:
        parts["encoder"] = encoder = Encoder(view)
        width = encoder.width
    parts["baseline"] = models.baseline.build(width, CLASSES)
    for pair in range(CLASSES - 1):
        parts[f"transition.{pair}"] = models.transition.build(width, 2)
    description = Description(
        phases=CHOLEC80_PHASES,
        tools=(),
        sample_rate=1,
        fps=_FPS,
        generated=True,
        input="pixels" if view else "imported",
        view=view,
        precision="fp32",
        width=width,
        models=models,
        temperature=1,
        strategy=Strategy(kind="calibrated", buffer_size=BUFFER_SIZE, thresholds=(1,) * CLASSES),
    )
    weights = {}
    for part, model in parts.items():
        weights |= {f"{part}.{name}": tensor for name, tensor in snapshot(model).items()}
    return Recognizer(description, weights)
