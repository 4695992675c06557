"""Phase models on wide features, on one core as in a search: a trial, the sweep and a stream."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import search
from benchmarks.plain import cascade, models, phases
from benchmarks.speed.bench import Bench, Row, compared, duration, require, timed
from benchmarks.speed.generated import features_folder, real_labels
from cholec.backbones.settings import Backbone
from cholec.cascade.rule import count_right
from cholec.cascade.strategies import Strategy
from cholec.cascade.sweep import Sweep, grid
from cholec.data.procedure import CHOLEC80_PHASES
from cholec.data.splits import Split
from cholec.device import cpu_threads, default_device
from cholec.learning import snapshot
from cholec.recognizer import Description, Recognizer
from cholec.temporal.network import Network, PhaseModels
from search.trial.chain import run_trial
from search.trial.records import Recipe
from search.trial.sources import Source
from search.trial.stages import Stages
from search.workspace.cache import Cache
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace

_WIDTH, _CLASSES = 2048, len(CHOLEC80_PHASES)
_TITLES = {"tecno": "TeCNO", "trans_svnet": "Trans-SVNet", "lstm": "LSTM"}


def _as_plain(name: str, ours: torch.nn.Module, classes: int) -> Any:
    """The plain model with our model's weights, as a function of features."""
    own = ours.state_dict()
    if name == "trans_svnet":
        base, head = _as_plain("tecno", ours.base, classes), models.TransSVNet(_WIDTH + classes, classes)
        head.load_state_dict({key.replace("leave", "out"): v for key, v in own.items() if not key.startswith("base.")})
        return lambda features: head(torch.cat([features, base(features)[-1]], dim=1))
    if name == "lstm":
        values = [own["enter.weight"], *(v for key, v in own.items() if "enter" not in key and "weight_ih" not in key)]
    else:
        values = []
        for stage in ours.stages:
            layers = zip(stage.taps.flip(1).permute(0, 3, 2, 1), stage.bias, stage.mix.mT, stage.mix_bias, strict=True)
            values += [*stage.enter.parameters(), *(v for layer in layers for v in layer), *stage.leave.parameters()]
    plain = models.MODELS[name](_WIDTH, classes).eval().requires_grad_(False)
    for parameter, value in zip(plain.parameters(), values, strict=True):
        parameter.copy_(value.detach().reshape(parameter.shape))
    return plain


@torch.no_grad()
def _largest_difference(name: str) -> float:
    features, network = torch.randn(300, _WIDTH), Network.from_section({"architecture": name}, "benchmark")
    pairs = [
        (ours := network.build(_WIDTH, classes).eval(), _as_plain(name, ours, classes)) for classes in (_CLASSES, 2)
    ]
    return max(float((ours(features) - plain(features)).abs().max()) for ours, plain in pairs)


def trial_rows(bench: Bench) -> Iterator[Row]:
    labels = [phases[:: bench.size(1, 20)] for phases in real_labels(bench)[1 : bench.size(6, 3)]]
    search.prepare(features_folder(bench.empty("wide"), labels, _WIDTH), "data", workspace=bench.empty("trial"))
    dataset = load_dataset(Workspace.open(bench.folder / "trial"), "data")
    names, device = tuple(dataset.manifest.videos), default_device()
    videos = [
        (torch.tensor(dataset.features(v)).float().to(device), torch.tensor(dataset.phases(v)).to(device))
        for v in names
    ]
    split, training = Split(train=names[:-1], val=names[-1:]), {"lr": 2e-3, "epochs": bench.size(3, 1)}

    def ours(config: dict[str, Any]) -> float:
        networks = PhaseModels.from_section(config | {"schedule": "cosine"}, "benchmark")
        recipe = Recipe(source=Source(settings=Backbone(model="imported")), models=networks, sweep=Sweep())
        return run_trial(
            Stages(Cache(bench.empty("cache")), bench.folder, dataset, split, 0), recipe
        ).result.own_accuracy

    with cpu_threads(1):
        ours({"epochs": 1, "layers": 1})  # as in a worker that is reused, imports and compiling are paid for
        for name, title in _TITLES.items():
            config = training | {"architecture": name}
            config |= {"epochs": 1, "tecno_training": training} if name == "trans_svnet" else {}
            require((gap := _largest_difference(name)) < 1e-4, f"{title}: the two models differ by {gap}")
            torch.manual_seed(0)
            plain, (logits, _) = timed(partial(phases.fit_all, config, videos[:-1], videos[-1:], _CLASSES))
            (seconds, score), theirs = (
                timed(partial(ours, config)),
                phases.mean_accuracy([logits[0].argmax(1)], videos[-1:]),
            )
            check = f"Logits under equal weights differ by {gap:.0e}; trained, {theirs:.0%} and {score:.0%}"
            yield compared(f"One trial, {title}", plain, seconds, "3x", check)


def sweep_rows(bench: Bench) -> Iterator[Row]:
    """Real labels, and logits that are right about 9 times in 10. The loop is timed on every 41st setting."""
    rng, truth = np.random.default_rng(0), np.concatenate(real_labels(bench))[: bench.size(20_000, 500)]
    logits = 3 * np.eye(_CLASSES)[truth] + rng.normal(size=(len(truth), _CLASSES))
    picks = np.arange(_CLASSES - 1) + (
        truth[:, None] + rng.normal(0, 0.3, (len(truth), 1)) > np.arange(_CLASSES - 1) + 0.5
    )
    inputs = logits.argmax(axis=1), cascade.confidences([logits], [truth])[0], picks
    sizes, thresholds = grid([1, 10, 30, 100, 200], np.linspace(0, 1, 400), _CLASSES)
    ours, right = timed(lambda: count_right(*inputs, truth, sizes, thresholds), repeats=3)
    some = range(0, len(sizes), 41)
    plain, looped = timed(
        lambda: [(cascade.decode(*inputs, int(sizes[i]), thresholds[i, 0]) == truth).sum() for i in some]
    )
    require(right[some].tolist() == looped, "the sweep and the loop disagree")
    yield compared("Cascade sweep", plain * len(sizes) / len(some), ours, "500x", "Equal counts")
    plain, table = timed(lambda: [cascade.sweep(*inputs, truth, size, thresholds[::5, 0]) for size in sizes[:5]])
    require(np.allclose(np.transpose(table).ravel(), right / len(truth)), "the sweep and NumPy disagree")
    yield compared("Cascade sweep, against NumPy", plain, ours, "", "Equal counts")


def untrained_recognizer(section: dict[str, Any], threshold: float, **about: Any) -> Recognizer:
    torch.manual_seed(0)
    networks, weights = PhaseModels.from_section(section, "benchmark"), about.pop("weights", {})
    parts = {f"transition.{pair}": networks.transition.build(about["width"], 2) for pair in range(_CLASSES - 1)}
    for part, model in (parts | {"baseline": networks.baseline.build(about["width"], _CLASSES)}).items():
        weights |= {f"{part}.{name}": tensor for name, tensor in snapshot(model).items()}
    fixed = {
        "phases": CHOLEC80_PHASES,
        "tools": (),
        "sample_rate": 1,
        "fps": 25,
        "generated": True,
        "precision": "fp32",
    }
    strategy = Strategy(kind="calibrated", buffer_size=100, thresholds=(threshold,) * _CLASSES)
    return Recognizer(Description(**fixed, **about, models=networks, temperature=1, strategy=strategy), weights)


def stream_rows(bench: Bench) -> Iterator[Row]:
    """The worst case: t = 1, so a transition model is consulted at every step. The baseline runs only those two."""
    history, count = bench.size((3600, 500), (50, 40))
    features = np.random.default_rng(0).normal(size=(history + count, _WIDTH)).astype(np.float16)
    model = untrained_recognizer({}, 1, input="imported", view=None, width=_WIDTH)
    stream, steps, seconds = model.stream(), [], []
    with cpu_threads(1):
        stream.extend(features[:history])
        for row in features[history:]:
            start = time.perf_counter()
            steps.append(stream.push(row))
            seconds.append(time.perf_counter() - start)
        plain = [
            _as_plain("tecno", each.model, classes).to(model.device)
            for each, classes in ((model.members[0], _CLASSES), (model.transitions[0], 2))
        ]
        rows = torch.from_numpy(features).to(model.device).float()
        again = timed(lambda: [each(rows[:history])[-1, -1].cpu() for each in plain], repeats=5)[0]
    ids = model.description.strategy.apply(model.evidence(features, np.zeros(len(features), int)))[0]
    require(
        [step.phase for step in steps] == [CHOLEC80_PHASES[i] for i in ids[history:]], "the stream and the batch differ"
    )
    sure = plain[0](rows)[-1, history:].softmax(dim=1).max(dim=1).values.cpu()
    require(np.allclose([step.confidence for step in steps], sure, atol=1e-4), "the stream's confidences differ")
    check = f"Equal phases and confidences; 99% of steps take under {duration(np.quantile(seconds, 0.99))}"
    yield compared("Streaming one frame, TeCNO", again, float(np.mean(seconds)), "10x, 2 ms", check)
