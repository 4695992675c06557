"""A fixed list of backbones and phase models. It prints each trial's baseline accuracy as JSON.

The tutorial runs the whole chain in every trial. A careful researcher trains each backbone once, and sweeps N and t.

Usage: python -m benchmarks.plain.video_search JOB_JSON
"""

import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.plain import stack

# isort: split
import numpy as np
import timm
import torch
from ray import tune

from benchmarks.plain import cascade, phases, pictures
from search.running.cluster import connected
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace

Job = dict[str, Any]
Video = tuple[list[bytes], np.ndarray]


def features_of(lr: float, job: Job, videos: list[Video]) -> list[torch.Tensor]:
    torch.manual_seed(job["seed"])
    settings, train = job["backbone"], videos[:-1]
    trunk = timm.create_model(settings["model"], pretrained=settings["weights"] == "pretrained", num_classes=0)
    model = torch.nn.Sequential(trunk, torch.nn.LazyLinear(job["classes"]))
    jpegs, labels = [jpeg for own, _ in train for jpeg in own], np.concatenate([own for _, own in train]).tolist()
    frames = pictures.Pictures(jpegs, labels, settings["image_size"], train=True)
    pictures.fine_tune(model, frames, lr=lr, epochs=settings["epochs"], batch=settings["batch_size"], workers=0)
    return [pictures.extract(trunk, pictures.Pictures(*video, settings["image_size"], False), 0) for video in videos]


def _evidence(config: Job, job: Job, features: list[torch.Tensor], truths: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    torch.manual_seed(job["seed"])
    videos = [(x, torch.tensor(y, device=x.device)) for x, y in zip(features, truths, strict=True)]
    logits, picks = phases.fit_all(job["models"][config["model"]], videos[:-1], videos[-1:], job["classes"])
    return logits[0].argmax(axis=1), cascade.confidences(logits, truths[-1:])[0], picks[0]


def whole_chain(config: Job, job: Job, videos: list[Video]) -> None:
    truths = [labels for _, labels in videos]
    evidence = _evidence(config, job, features_of(config["lr"], job, videos), truths)
    score = (cascade.decode(*evidence, config["buffer_size"], config["threshold"]) == truths[-1]).mean()
    tune.report({"score": score, "baseline": (evidence[0] == truths[-1]).mean()})


def backbone(config: Job, job: Job, videos: list[Video]) -> None:
    torch.save(features_of(config["lr"], job, videos), Path(job["folder"], f"{config['lr']}.pt"))
    tune.report({"score": 0})


def phase_model(config: Job, job: Job, truths: list[np.ndarray]) -> None:
    evidence = _evidence(config, job, torch.load(Path(job["folder"], f"{config['lr']}.pt")), truths)
    score = max(cascade.sweep(*evidence, truths[-1], size, np.linspace(0, 1, 51)).max() for size in job["buffer_sizes"])
    tune.report({"score": score, "baseline": (evidence[0] == truths[-1]).mean()})


def main(job: Job) -> None:
    dataset, folder = load_dataset(Workspace.open(job["workspace"]), "data"), Path(job["folder"])
    job["classes"], truths = len(dataset.manifest.procedure.phases), list(map(dataset.phases, job["videos"]))
    stores = map(dataset.frames, job["videos"])
    videos = [([store[i] for i in range(len(truth))], truth) for store, truth in zip(stores, truths, strict=True)]
    rates = {"lr": tune.grid_search(job["rates"])}
    grid = rates | {"model": tune.grid_search(list(range(len(job["models"]))))}
    with connected(None, None):
        if job["careful"]:
            stack.run(backbone, {"job": job, "videos": videos}, folder, rates)
            results = stack.run(phase_model, {"job": job, "truths": truths}, folder, grid)
        else:
            sampled = {"buffer_size": tune.choice(job["buffer_sizes"]), "threshold": tune.uniform(0, 1)}
            results = stack.run(whole_chain, {"job": job, "videos": videos}, folder, grid | sampled)
    print(json.dumps([result.metrics["baseline"] for result in results]))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
