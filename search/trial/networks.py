"""Phase networks, trained through the cache."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from cholec.device import cpu_threads
from cholec.files.writing import npy_bytes
from cholec.learning import OnEpoch, Trained
from cholec.settings import Document, derive_seed, digest
from cholec.temporal import training
from cholec.temporal.examples import Example, pair_examples
from cholec.temporal.network import Context, Network
from search.trial.features import Features
from search.trial.stages import LOGITS_FILE, CachedNetwork, Stages

PairTask = tuple[int, Context]  # the first phase of a transition model's pair, and how it sees the videos


def learnable_pairs(stages: Stages) -> list[bool]:
    """Return, for each pair of neighbouring phases, whether the training videos of `stages` show both."""
    labels = np.concatenate([stages.dataset.phases(video) for video in stages.split.train])
    shown = set(np.unique(labels).tolist())
    classes = len(stages.dataset.manifest.procedure.phases)
    return [pair in shown and pair + 1 in shown for pair in range(classes - 1)]


class Networks:
    """Phase networks on one source's features and one split."""

    def __init__(self, stages: Stages, features: Features) -> None:
        self._stages = stages
        videos = stages.dataset.manifest.videos
        self._classes = len(stages.dataset.manifest.procedure.phases)
        self._training_content = [(features.key(video), videos[video].labels) for video in stages.split.train]
        self._validation_content = [(features.key(video), videos[video].labels) for video in stages.split.val]
        self._example = cache(lambda video: Example(features[video], stages.dataset.phases(video)))

    def trained(
        self,
        network: Network,
        task: PairTask | None = None,
        on_epoch: OnEpoch | None = None,
        epochs: Sequence[int] = (),
    ) -> CachedNetwork:
        """Return a network from the cache, after training it if it is not there.

        Args:
            network: Its settings.
            task: The pair that it tells apart, or None for a baseline, which tells all phases apart.
            on_epoch: Is told of each epoch, and may stop the training by raising.
            epochs: For a refit, the `best_epochs` of the run that chose them.
        """
        stages = self._stages
        base = network.frozen_base()
        code = [stages.plugins.get(each.name) for each in (network, base) if each]
        content = [self._training_content, self._validation_content]
        key = digest(training.VERSION, network, code, task, self._classes, content, stages.seed, list(epochs))

        def train(folder: Path) -> tuple[Trained, Document]:
            with cpu_threads(1):
                return self._train(folder, network, task, on_epoch, epochs)

        return stages.trained("network", key, train, on_epoch)

    def _train(
        self, folder: Path, network: Network, task: PairTask | None, on_epoch: OnEpoch | None, epochs: Sequence[int]
    ) -> tuple[Trained, Document]:
        stages = self._stages
        classes = 2 if task else self._classes
        examples = [self._example(video) for video in stages.split.train]
        whole_validation = [self._example(video) for video in stages.split.val]
        validation = whole_validation
        if task:
            examples = pair_examples(examples, *task, network)
            validation = pair_examples(whole_validation, *task, network)
        base_settings = network.frozen_base()
        base = self.trained(base_settings, task, epochs=epochs[1:]) if base_settings else None
        trained = training.train(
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
        logits = [training.infer(model, example.features) for example in whole_validation]
        if logits:
            (folder / LOGITS_FILE).write_bytes(npy_bytes(np.concatenate(logits)))
        best_epochs = [network.training.kept(trained.curve).number, *(base.best_epochs if base else [])]
        return trained, {"lengths": [len(video) for video in logits], "best_epochs": best_epochs}
