"""Work on pixels, on all cores: preparing videos, and a backbone's loader, features and training."""

import copy
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torchvision
from joblib import cpu_count
from torch import nn
from torch.nn import functional

from benchmarks.plain import pictures, videos
from benchmarks.speed import footage
from benchmarks.speed.bench import Bench, Row, compared, prepared, require, timed
from cholec.backbones.features import Extractor
from cholec.backbones.images import augmented_image, in_batches, loaded, plain_image, stacked
from cholec.backbones.settings import Backbone
from cholec.backbones.training import Trainer
from cholec.backbones.weights import locate_weights
from cholec.data.frames import decode_prepared
from cholec.data.synthetic import generate
from cholec.device import default_device, native_precision
from cholec.learning import snapshot


def _on_every_core(work: Callable[[Path, Path], None], files: list[Path], folder: Path) -> float:
    with ThreadPoolExecutor(cpu_count()) as pool:
        return timed(lambda: list(pool.map(work, files, [folder] * len(files))))[0]


def _prepare_rows(bench: Bench, title: str, clips: list[Path], times: int) -> Iterator[Row]:
    folder = bench.empty("footage")
    files = footage.videos_folder(folder, clips, bench.size(8, 1), times)
    seconds, dataset = timed(partial(prepared, folder, bench.empty("prepared")))
    store, samples = dataset.frames("video01"), dataset.manifest.videos["video01"].samples

    out = bench.empty("frames")
    plain_seconds = _on_every_core(videos.with_opencv, files, out)
    theirs = videos.frames_in(out, files[0])
    require(len(theirs) == samples, f"{title}: OpenCV gives {len(theirs)} frames, and we {samples}")
    gap = np.mean([np.abs(decode_prepared(store[i]).astype(int) - frame).mean() for i, frame in enumerate(theirs)])
    require(gap < 3, f"{title}: the frames differ by {gap:.1f} grey levels")
    yield compared(f"prepare, {title}", plain_seconds, seconds, f"Pixels differ by {gap:.1f} of 255 on average")

    if shutil.which("ffmpeg"):
        out = bench.empty("frames")
        ffmpeg_seconds = _on_every_core(videos.with_ffmpeg, files, out)
        count = len(videos.frames_in(out, files[0]))
        require(abs(count - samples) <= 1, f"{title}: ffmpeg gives {count} frames, and we {samples}")
        yield compared(f"prepare, {title}, against ffmpeg", ffmpeg_seconds, seconds, "ffmpeg cuts no margins")


def prepare_rows(bench: Bench) -> Iterator[Row]:
    """Time `prepare` on the real clips, and on one of them scaled up."""
    clips = footage.clips(bench)
    small = [footage.reencoded(clips[0], bench.folder / "480p.mp4", 2, (854, 480))] if bench.quick else clips
    yield from _prepare_rows(bench, "480p", small, times=2)
    if not bench.quick:
        large = footage.reencoded(clips[0], bench.folder / "1080p.mp4", 16, (1920, 1080))
        yield from _prepare_rows(bench, "1080p", [large], times=1)


class _Backbones:
    """One ResNet on both sides, with equal weights and the same frames. On a GPU, ours runs in a T4's fp16."""

    def __init__(self, bench: Bench) -> None:
        device = default_device()
        on_gpu = device.type == "cuda"
        name = bench.size("resnet50", "resnet18")
        batch_size, self.steps = bench.size((96, 24) if on_gpu else (16, 4), (4, 1))
        self.repeats = 2 if on_gpu else 1  # cuDNN tunes its kernels in the first
        self.settings = Backbone(
            model=f"{name}.tv_in1k",
            weights=bench.size("pretrained", "random"),
            task="phase",
            batch_size=batch_size,
            schedule="cosine",
            epochs=1,
            lr=1e-4,
        )
        folder = bench.data / "cholec80-six"
        if bench.quick:
            folder = bench.empty("generated")
            generate(folder, videos=3, seconds=15)
        dataset = prepared(folder, bench.empty("backbone"))
        precision = "fp16" if on_gpu else native_precision(device)
        training_videos = list(dataset.manifest.videos)[:3]
        weights = locate_weights(self.settings)
        self.trainer = Trainer(self.settings, weights, dataset, training_videos, 0, device, precision)

        frames = self.trainer.frames
        chosen = np.random.default_rng(0).permutation(len(frames))[: batch_size * self.steps]
        self.jpegs = [frames[index] for index in chosen]
        self.labels = frames.labels["phase"][chosen].tolist()

        learner = self.trainer.learner
        trunk = torchvision.models.get_model(name)
        trunk.fc = nn.Identity()
        trunk.load_state_dict(snapshot(learner.encoder.trunk))
        self.plain = nn.Sequential(trunk, copy.deepcopy(learner.heads["phase"][0]).cpu())

    def _plain_frames(self, train: bool, copies: int = 1) -> pictures.Pictures:
        return pictures.Pictures(self.jpegs * copies, self.labels * copies, self.settings.image_size, train)

    def _row(self, work: str, plain_seconds: float, seconds: float, note: str) -> Row:
        plain_rate, rate = len(self.jpegs) / plain_seconds, len(self.jpegs) / seconds
        title = f"{work}, {self.trainer.precision}"
        return Row(title, f"{plain_rate:.3g} frames/s", f"{rate:.3g} frames/s", rate / plain_rate, note)

    def extraction(self) -> Row:
        trainer = self.trainer
        extractor = Extractor(self.settings.view, snapshot(trainer.learner.encoder), trainer.device, trainer.precision)
        seconds, features = timed(lambda: np.concatenate(list(extractor.batches(self.jpegs))), repeats=2)
        frames = self._plain_frames(train=False)
        plain_seconds, theirs = timed(lambda: pictures.extract(self.plain[0], frames, cpu_count()).cpu(), repeats=2)
        # Any two frames have similar features, so the error is set against what tells frames apart.
        gap = np.linalg.norm(features - theirs.numpy()) / float((theirs - theirs.mean(dim=0)).norm())
        require(gap < 0.25, f"the features differ by {gap:.1%} of their spread")
        return self._row("Feature extraction", plain_seconds, seconds, f"Features differ by {gap:.2%} of their spread")

    def _gradient_gap(self) -> float:
        """Compare the first layer's gradients on four frames, in full precision and without augmentation."""
        ours, plain = copy.deepcopy(self.trainer.learner).cpu(), copy.deepcopy(self.plain).cpu().train()
        ours.start_training()
        labels, frames = torch.tensor(self.labels[:4]), self._plain_frames(train=False)
        images = stacked(plain_image(jpeg, self.settings.view) for jpeg in self.jpegs[:4])
        functional.cross_entropy(ours(images)["phase"], labels).backward()
        functional.cross_entropy(plain(torch.stack([frames[index][0] for index in range(4)])), labels).backward()
        expected = plain[0].conv1.weight.grad
        return float((ours.encoder.trunk.conv1.weight.grad - expected).norm() / expected.norm())

    def training(self) -> Row:
        gap = self._gradient_gap()
        require(gap < 0.1, f"the gradients differ by {gap:.1%}")
        torch.backends.cudnn.benchmark = True
        first_layer = self.trainer.learner.encoder.trunk.conv1.weight
        before = first_layer.detach().clone()
        seconds, loss = timed(lambda: self.trainer.run_epoch(1, self.steps), self.repeats)
        require(not torch.equal(first_layer, before), "our training left the first layer as it was")
        options = {"lr": self.settings.lr, "epochs": 1, "batch": self.settings.batch_size, "workers": cpu_count()}
        fine_tune = partial(pictures.fine_tune, self.plain, self._plain_frames(train=True), **options)
        plain_seconds, plain_loss = timed(fine_tune, self.repeats)
        note = f"Gradients differ by {gap:.2%}; mean loss {plain_loss:.2f} and {loss:.2f}"
        return self._row("Backbone training", plain_seconds, seconds, note)

    def loading(self, copies: int) -> Row:
        load = partial(augmented_image, settings=self.settings, rng=np.random.default_rng(0))
        seconds, count = timed(lambda: sum(map(len, loaded(in_batches(self.jpegs * copies, 64), load))))
        loader = torch.utils.data.DataLoader(self._plain_frames(True, copies), 64, num_workers=cpu_count())
        plain_seconds, plain_count = timed(lambda: sum(len(images) for images, _ in loader))
        require(count == plain_count, f"the loaders give {plain_count} and {count} images")
        plain_rate, rate = count / plain_seconds / cpu_count(), count / seconds / cpu_count()
        return Row(
            "Training loader alone, each core", f"{plain_rate:.0f} frames/s", f"{rate:.0f} frames/s", rate / plain_rate
        )


def backbone_rows(bench: Bench) -> Iterator[Row]:
    """Time ResNet-50 at 224 pixels on real frames."""
    backbones = _Backbones(bench)
    yield backbones.extraction()
    yield backbones.training()
    yield backbones.loading(copies=bench.size(20, 1))
