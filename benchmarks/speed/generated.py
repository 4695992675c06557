"""Generated features beside Cholec80's real labels, as a folder that `prepare` imports."""

from pathlib import Path

import numpy as np

from benchmarks.speed.bench import Bench
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace


def real_labels(bench: Bench) -> list[np.ndarray]:
    dataset = load_dataset(Workspace.open(bench.workspace("cholec80-labels", "labels")), "data")
    return list(map(dataset.phases, dataset.manifest.videos))


def features_folder(folder: Path, labels: list[np.ndarray], width: int) -> Path:
    """Each phase has a mean of its own, under noise."""
    rng = np.random.default_rng(0)
    means = rng.random((1 + max(map(np.max, labels)), width), np.float32) * 3 / width**0.5
    for name in ("phase_annotations", "features"):
        (folder / name).mkdir()
    for number, phases in enumerate(labels, start=1):
        rows = "".join(f"{second}\t{phase}\n" for second, phase in enumerate(phases.tolist()))
        (folder / "phase_annotations" / f"video{number:03d}.txt").write_text(f"Time\tPhase\n{rows}")
        features = rng.random((len(phases), width), np.float32) - 0.5 + means[phases]
        np.save(folder / "features" / f"video{number:03d}.npy", features.astype(np.float16))
    (folder / "dataset.yaml").write_text("{features_trained_on: none, first_id: 0, generated: true}")
    return folder
