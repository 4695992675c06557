"""Work on pixels, on all cores: preparing videos, and a backbone's loader, features and training."""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torchvision
from joblib import cpu_count

import search
from benchmarks.plain import pictures, videos
from benchmarks.speed import footage
from benchmarks.speed.bench import Bench, Row, compared, require, timed
from cholec.backbones.features import Extractor
from cholec.backbones.images import augmented_image, in_batches, loaded
from cholec.backbones.settings import Backbone
from cholec.backbones.training import Trainer
from cholec.backbones.weights import locate_weights
from cholec.data.frames import decode_image
from cholec.device import default_device, native_precision
from cholec.learning import snapshot
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace


def _on_every_core(work: Callable[[Path, Path], None], files: list[Path], folder: Path) -> float:
    with ThreadPoolExecutor(cpu_count()) as pool:
        return timed(lambda: list(pool.map(work, files, [folder] * len(files))))[0]


def prepare_rows(bench: Bench) -> Iterator[Row]:
    clips, large = footage.clips(bench), bench.folder / "1080p.mp4"
    footage.reencoded(clips[0], large, bench.size(16, 2), (1920, 1080))
    for title, sources in (("480p", clips), ("1080p", [large])):
        folder, workspace, out = bench.empty("footage"), bench.empty("prepared"), bench.empty("frames")
        files = footage.videos_folder(folder, sources, *bench.size((8, 2 if title == "480p" else 1), (1, 1)))
        ours = timed(partial(search.prepare, folder, "data", workspace=workspace))[0]
        plain = _on_every_core(videos.with_opencv, files, out)
        store, theirs = (
            load_dataset(Workspace.open(workspace), "data").frames("video01"),
            videos.frames_in(out, files[0]),
        )
        gap = np.mean([np.abs(decode_image(store[i]).astype(int) - frame).mean() for i, frame in enumerate(theirs)])
        samples = load_dataset(Workspace.open(workspace), "data").manifest.videos["video01"].samples
        require(len(theirs) == samples, f"{title}: {len(theirs)} and {samples} frames")
        require(gap < 3, f"{title}: the frames differ by {gap:.1f} grey levels")
        yield compared(f"prepare, {title}", plain, ours, "2x", f"Pixels differ by {gap:.1f} of 255 on average")
        if shutil.which("ffmpeg"):
            plain = _on_every_core(videos.with_ffmpeg, files, bench.empty("frames"))
            yield compared(f"prepare, {title}, against ffmpeg", plain, ours, "", "ffmpeg cuts no margins")


def backbone_rows(bench: Bench) -> Iterator[Row]:
    """ResNet-50 at 224 pixels on real frames; on a GPU, in the fp16 that a T4 uses."""
    device, name = default_device(), bench.size("resnet50", "resnet18")
    precision, scale = ("fp16", 6) if device.type == "cuda" else (native_precision(device), 1)
    batch, steps = bench.size((16 * scale, 4 * scale), (2, 2))
    weights = bench.size("pretrained", "random")
    settings = Backbone(
        model=f"{name}.tv_in1k", weights=weights, task="phase", batch_size=batch, schedule="cosine", epochs=1, lr=1e-4
    )
    dataset = load_dataset(Workspace.open(bench.workspace("cholec80-six", "backbone")), "data")
    trainer = Trainer(
        settings, locate_weights(settings), dataset, ["video01", "video02", "video03"], 0, device, precision
    )
    chosen = np.random.default_rng(0).permutation(len(trainer.frames))[: batch * steps]
    jpegs, labels = [trainer.frames[i] for i in chosen], trainer.frames.labels["phase"][chosen].tolist()
    trunk, encoder = torchvision.models.get_model(name), trainer.learner.encoder
    trunk.fc = torch.nn.Identity()
    trunk.load_state_dict(snapshot(encoder.trunk))
    model = torch.nn.Sequential(trunk, torch.nn.Linear(encoder.width, len(dataset.manifest.procedure.phases)))
    model[1].load_state_dict(snapshot(trainer.learner.heads["phase"][0]))
    target = "2x" if device.type == "cuda" else "3x" if precision == "bf16" else "1x"

    def speeds(work: str, plain: float, ours: float, count: int, check: str) -> Row:
        return Row(
            f"{work}, {precision}",
            *(f"{count / each:.3g} frames/s" for each in (plain, ours)),
            plain / ours,
            target,
            check,
        )

    extractor = Extractor(settings.view, snapshot(encoder), device, precision)
    ours, features = timed(lambda: np.concatenate(list(extractor.batches(jpegs))), repeats=2)
    frames = pictures.Pictures(jpegs, labels, settings.image_size, train=False)
    plain, theirs = timed(lambda: pictures.extract(trunk, frames, cpu_count()).cpu().numpy(), repeats=2)
    gap = np.linalg.norm(features - theirs) / np.linalg.norm(theirs)
    require(gap < 0.05, f"the features differ by {gap:.1%}")
    yield speeds("Feature extraction", plain, ours, len(jpegs), f"Features differ by {gap:.2%}")

    torch.backends.cudnn.benchmark = True
    start = trunk.conv1.weight.detach().cpu().clone()
    frames = pictures.Pictures(jpegs, labels, settings.image_size, train=True)
    repeats = 2 if device.type == "cuda" else 1  # cuDNN tunes its kernels in the first
    ours, loss = timed(lambda: trainer.run_epoch(1, steps), repeats)
    plain, theirs = timed(
        partial(pictures.fine_tune, model, frames, lr=1e-4, epochs=1, batch=batch, workers=cpu_count()), repeats
    )
    moved = [float((each.conv1.weight.detach().cpu() - start).norm()) for each in (trunk, encoder.trunk)]
    require(0 < moved[0] / 1.5 < moved[1] < moved[0] * 1.5, f"the first layers moved by {moved}")
    yield speeds("Backbone training", plain, ours, len(jpegs), f"Mean loss {theirs:.2f} and {loss:.2f}")

    many, load = jpegs * bench.size(20, 1), partial(augmented_image, settings=settings, rng=np.random.default_rng(0))
    ours, count = timed(lambda: sum(map(len, loaded(in_batches(many, 64), load))))
    frames = pictures.Pictures(many[: len(many) // 2], labels * 20, settings.image_size, train=True)
    plain = timed(lambda: list(map(len, torch.utils.data.DataLoader(frames, 64, num_workers=cpu_count()))))[0]
    rates = len(frames) / plain / cpu_count(), count / ours / cpu_count()
    yield Row(
        "Training loader alone, each core",
        *(f"{rate:.0f} frames/s" for rate in rates),
        rates[1] / rates[0],
        "250 frames/s",
        "",
    )
