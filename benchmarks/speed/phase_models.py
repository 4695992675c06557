"""Phase models on wide features, on one core as in a search: a trial, the sweep and a stream."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.plain import cascade, models, phases
from benchmarks.speed.bench import Bench, Row, compared, duration, prepared, require, timed
from benchmarks.speed.generated import BUFFER_SIZE, CLASSES, WIDTH, features_folder, real_labels, untrained_recognizer
from cholec.backbones.settings import Backbone
from cholec.cascade.rule import count_right
from cholec.cascade.sweep import Sweep, grid
from cholec.data.dataset import Dataset
from cholec.data.procedure import CHOLEC80_PHASES
from cholec.data.splits import Split
from cholec.device import cpu_threads, default_device
from cholec.settings import Tree
from cholec.temporal.network import Network, PhaseModels
from search.trial.chain import run_trial
from search.trial.records import Recipe
from search.trial.sources import FeatureRequest
from search.trial.stages import Stages
from search.workspace.cache import Cache

_TITLES = {"tecno": "TeCNO", "trans_svnet": "Trans-SVNet", "lstm": "LSTM"}
_TIMED_SETTINGS = 41  # the Python loop runs one setting in so many


def _as_plain(name: str, ours: nn.Module, classes: int) -> Callable[[Tensor], Tensor]:
    """Return the plain model with the weights of ours."""
    if name == "trans_svnet":
        base = _as_plain("tecno", ours.base, classes)
        head = models.TransSVNet(WIDTH + classes, classes)
        weights = {key.replace("leave", "out"): value for key, value in ours.state_dict().items()}
        head.load_state_dict({key: value for key, value in weights.items() if not key.startswith("base.")})
        return lambda features: head(torch.cat([features, base(features)[-1]], dim=1))

    if name == "lstm":
        _, *recurrent = ours.cell.parameters()  # the cell's input weights are in `enter`
        values = [ours.enter.weight, *recurrent, *ours.leave.parameters()]
    else:
        values = []
        for stage in ours.stages:
            values += stage.enter.parameters()
            kernels = stage.taps.flip(1).permute(0, 3, 2, 1)  # (layers, out, in, taps), the oldest tap first
            for layer in zip(kernels, stage.bias, stage.mix.mT, stage.mix_bias, strict=True):
                values += layer
            values += stage.leave.parameters()
    plain = models.MODELS[name](WIDTH, classes).eval().requires_grad_(False)
    for parameter, value in zip(plain.parameters(), values, strict=True):
        parameter.copy_(value.detach().reshape(parameter.shape))
    return plain.to(values[0].device)


@torch.no_grad()
def _largest_difference(name: str) -> float:
    """Compare the two sides' logits under equal weights, for a baseline and for a transition model."""
    features = torch.randn(300, WIDTH)
    network = Network.from_section({"architecture": name}, "benchmark")
    differences = []
    for classes in (CLASSES, 2):
        ours = network.build(WIDTH, classes).eval()
        differences.append(ours(features) - _as_plain(name, ours, classes)(features))
    return max(float(difference.abs().max()) for difference in differences)


def trial_accuracy(bench: Bench, dataset: Dataset, section: Tree, validation_videos: int = 1) -> float:
    """Run a trial from an empty cache, and return its baseline's accuracy.

    Args:
        bench: Gives the cache its folder.
        dataset: Has imported features.
        section: The phase models' settings.
        validation_videos: How many of the last videos validate. The others train.
    """
    videos = tuple(dataset.manifest.videos)
    split = Split(train=videos[:-validation_videos], val=videos[-validation_videos:])
    stages = Stages(Cache(bench.empty("cache")), bench.folder, dataset, split, seed=0)
    source = FeatureRequest(settings=Backbone(model="imported"))
    recipe = Recipe(source=source, models=PhaseModels.from_section(section, "benchmark"), sweep=Sweep())
    return run_trial(stages, recipe).result.own_accuracy


def trial_rows(bench: Bench) -> Iterator[Row]:
    """Time a baseline with its transition models, for three architectures."""
    labels = [video[:: bench.size(1, 40)] for video in real_labels(bench, bench.size(6, 3))[1:]]
    dataset = prepared(features_folder(bench.empty("wide"), labels, WIDTH), bench.empty("trial"))
    videos = []
    for name in dataset.manifest.videos:
        features = torch.tensor(dataset.features(name), dtype=torch.float32, device=default_device())
        videos.append((features, torch.tensor(dataset.phases(name), device=default_device())))
    training = {"lr": 2e-3, "epochs": bench.size(3, 1), "schedule": "cosine"}

    with cpu_threads(1):
        trial_accuracy(bench, dataset, {"epochs": 1, "layers": 1})  # pays for imports, as a reused worker has
        for name, title in _TITLES.items():
            gap = _largest_difference(name)
            require(gap < 1e-4, f"{title}: the two models differ by {gap}")
            section = training | {"architecture": name}
            if name == "trans_svnet":
                section |= {"epochs": 1, "tecno_training": training}
            torch.manual_seed(0)
            plain_seconds, (logits, _) = timed(partial(phases.fit_all, section, videos[:-1], videos[-1:], CLASSES))
            plain_score = phases.mean_accuracy([logits[0].argmax(axis=1)], videos[-1:])
            seconds, score = timed(partial(trial_accuracy, bench, dataset, section))
            if not bench.quick:  # where a single step teaches neither side anything
                require(score > plain_score - 0.1, f"{title}: ours scores {score:.0%}, against {plain_score:.0%}")
            note = f"Logits under equal weights differ by {gap:.0e}; trained, {plain_score:.0%} and {score:.0%}"
            yield compared(f"One trial, {title}", plain_seconds, seconds, note)


def sweep_rows(bench: Bench) -> Iterator[Row]:
    """Time 2,000 settings of the rule, on real labels and logits that are right about 9 times in 10."""
    rng = np.random.default_rng(0)
    truth = np.concatenate(real_labels(bench, bench.size(20, 1)))[: bench.size(20_000, 500)]
    logits = 3 * np.eye(CLASSES)[truth] + rng.normal(size=(len(truth), CLASSES))
    pairs = np.arange(CLASSES - 1)
    blurred_truth = truth[:, None] + rng.normal(0, 0.3, (len(truth), 1))
    picks = pairs + (blurred_truth > pairs + 0.5)
    inputs = logits.argmax(axis=1), cascade.confidences([logits], [truth])[0], picks
    buffer_sizes, threshold_steps = [1, 10, 30, 100, 200], np.linspace(0, 1, 400)
    sizes, thresholds = grid(buffer_sizes, threshold_steps, CLASSES)
    seconds, right = timed(lambda: count_right(*inputs, truth, sizes, thresholds), repeats=3)

    def right_in_a_loop(setting: int) -> int:
        return (cascade.decode(*inputs, int(sizes[setting]), thresholds[setting, 0]) == truth).sum()

    some = range(0, len(sizes), _TIMED_SETTINGS)
    loop_seconds, looped = timed(lambda: [right_in_a_loop(setting) for setting in some])
    require(right[some].tolist() == looped, "the sweep and the loop disagree")
    yield compared("Cascade sweep", loop_seconds * len(sizes) / len(some), seconds, "Equal counts")

    numpy_seconds, table = timed(
        lambda: [cascade.sweep(*inputs, truth, size, threshold_steps) for size in buffer_sizes]
    )
    require(np.allclose(np.transpose(table).ravel(), right / len(truth)), "the sweep and NumPy disagree")
    yield compared("Cascade sweep, against NumPy", numpy_seconds, seconds, "Equal counts")


def stream_rows(bench: Bench) -> Iterator[Row]:
    """Time a stream's step late in a video. The baseline runs two networks again on all of the video so far."""
    history, count = bench.size((3600, 500), (50, 40))
    # Large enough that the untrained networks' answers depend on the features more than on their biases.
    features = np.random.default_rng(0).normal(0, 30, (history + count, WIDTH)).astype(np.float16)
    model = untrained_recognizer()
    rows = torch.from_numpy(features).to(model.device).float()
    baseline = _as_plain("tecno", model.members[0].model, CLASSES)
    transitions = [_as_plain("tecno", each.model, 2) for each in model.transitions]
    stream = model.stream()
    steps, seconds = [], []
    with cpu_threads(1):
        stream.extend(features[:history])
        for row in features[history:]:
            start = time.perf_counter()
            steps.append(stream.push(row))
            seconds.append(time.perf_counter() - start)
        consulted = (baseline, transitions[0])
        plain_seconds, _ = timed(lambda: [each(rows[:history])[-1, -1].cpu() for each in consulted], repeats=5)

    confidences, predicted = baseline(rows)[-1].softmax(dim=1).cpu().max(dim=1)
    picks = torch.stack([pair + each(rows)[-1].argmax(dim=1) for pair, each in enumerate(transitions)], dim=1)
    ids = cascade.decode(predicted.numpy(), confidences.numpy(), picks.cpu().numpy(), BUFFER_SIZE, 1)
    expected = [CHOLEC80_PHASES[phase] for phase in ids[history:]]
    require(len(set(expected)) > 1, "the untrained model gives one phase, so equal phases would show nothing")
    require([step.phase for step in steps] == expected, "the stream's phases differ")
    streamed = [step.confidence for step in steps]
    require(np.allclose(streamed, confidences[history:], atol=1e-4), "the stream's confidences differ")
    note = f"Equal phases and confidences; 99% of steps take under {duration(np.quantile(seconds, 0.99))}"
    yield compared("Streaming one frame, TeCNO", plain_seconds, float(np.mean(seconds)), note)
