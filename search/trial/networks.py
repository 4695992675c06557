"""Phase networks, trained through the cache."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cholec.device import cpu_threads
from cholec.files.writing import npy_bytes
from cholec.learning import OnEpoch, Trained
from cholec.settings import derive_seed, digest
from cholec.temporal import training as phase_training
from cholec.temporal.examples import Example, pair_examples
from cholec.temporal.network import Context, Network
from search.trial.stages import Features, Stages, Stored


class Networks:
    """Phase networks on one source's features and one split."""

    def __init__(self, stages: Stages, features: Features) -> None:
        self._stages, self._parts = stages, (stages.split.train, stages.split.val)
        manifest = stages.dataset.manifest
        self._classes = len(manifest.procedure.phases)
        self._content = digest([[(features.key(v), manifest.videos[v].labels) for v in part] for part in self._parts])
        self._example = cache(lambda video: Example(features[video], stages.dataset.phases(video)))
        self._phases = set(np.unique(np.concatenate(list(map(stages.dataset.phases, stages.split.train)))).tolist())

    def can_learn(self, pair: int) -> bool:
        return {pair, pair + 1} <= self._phases

    def trained(
        self,
        network: Network,
        task: tuple[int, Context] | None = None,
        on_epoch: OnEpoch | None = None,
        epochs: Sequence[int] = (),
    ) -> Stored:
        """The baseline, or with `task` a pair's transition model. A refit gives the `best_epochs` to stop at."""
        stages, classes = self._stages, 2 if task else self._classes
        key = digest(phase_training.VERSION, network, task, classes, self._content, stages.seed, list(epochs))

        def train(folder: Path) -> tuple[Trained, dict[str, Any]]:
            whole = [list(map(self._example, part)) for part in self._parts]
            examples, validation = (pair_examples(part, *task, network) if task else part for part in whole)
            needed = network.frozen_base()
            base = self.trained(needed, task, None, epochs[1:]) if needed else None
            with cpu_threads(1):
                trained = phase_training.train(
                    network,
                    examples,
                    validation,
                    classes=classes,
                    seed=derive_seed(stages.seed, task),
                    device=stages.device,
                    base=base.weights() if base else None,
                    stop_after=epochs[0] if epochs else None,
                    on_epoch=on_epoch,
                )
                model = network.restore(trained.weights, examples[0].features.shape[1], classes, stages.device)
                logits = [phase_training.infer(model, example.features) for example in whole[1]]
            if logits:
                (folder / "logits.npy").write_bytes(npy_bytes(np.concatenate(logits)))
            best = [network.training.kept(trained.curve).number, *(base.best_epochs if base else [])]
            return trained, {"lengths": list(map(len, logits)), "best_epochs": best}

        return stages.trained("network", key, train, on_epoch)
