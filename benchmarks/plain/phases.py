"""A baseline and its transition models, trained one after another. A video is a pair of features and labels."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from benchmarks.plain.models import MODELS

Video = tuple[torch.Tensor, torch.Tensor]
Report = Callable[[float], None]
IGNORED = -1
SIZES = ("stages", "layers", "channels", "dropout", "hidden", "sequence_length")


def rate_factor(progress: float) -> float:
    return min(1.0, 0.1 + progress * 18) * (1 + math.cos(math.pi * progress)) / 2


@torch.no_grad()
def logits_of(model: torch.nn.Module, videos: list[Video]) -> list[torch.Tensor]:
    return [model.eval()(features)[-1] for features, _ in videos]


def mean_accuracy(said: list[Any], videos: list[Video]) -> float:
    truths = [labels.cpu().numpy() for _, labels in videos]
    return float(np.mean([(ids == truth)[truth != IGNORED].mean() for ids, truth in zip(said, truths, strict=True)]))


def _loss(logits: torch.Tensor, labels: torch.Tensor, smoothing: float) -> torch.Tensor:
    loss = functional.cross_entropy(logits.flatten(0, 1), labels.repeat(len(logits)), ignore_index=IGNORED)
    if smoothing:
        log = logits.log_softmax(dim=2)
        change = (log[:, 1:] - log[:, :-1].detach()).square().clamp(max=16).mean(dim=(0, 2))
        loss = loss + smoothing * (change * (labels[1:] != IGNORED)).sum() / (labels != IGNORED).sum()
    return loss


def fit(
    config: dict[str, Any], train: list[Video], val: list[Video], classes: int, report: Report | None = None
) -> list[torch.Tensor]:
    """The best epoch's logits on each validation video."""
    train = [video for video in train if (video[1] != IGNORED).any()]
    if config["architecture"] == "trans_svnet":  # its frozen TeCNO's logits are computed once
        base = fit_model(config["tecno_training"] | {"architecture": "tecno"}, train, val, classes)
        train, val = (
            [(torch.cat([x, own], dim=1), y) for (x, y), own in zip(part, logits_of(base, part), strict=True)]
            for part in (train, val)
        )
    return logits_of(fit_model(config, train, val, classes, report), val)


def fit_model(
    config: dict[str, Any], train: list[Video], val: list[Video], classes: int, report: Report | None = None
) -> torch.nn.Module:
    val, device = [video for video in val if (video[1] != IGNORED).any()], train[0][0].device
    sizes = {key: config[key] for key in SIZES if key in config}
    model = MODELS[config["architecture"]](train[0][0].shape[1], classes, **sizes).to(device)
    optimizer, steps = torch.optim.Adam(model.parameters(), config["lr"]), config["epochs"] * len(train)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step / steps))
    best, best_score = model, -1.0
    for _ in range(config["epochs"]):
        model.train()
        for index in torch.randperm(len(train)):
            features, labels = train[index]
            if masking := config.get("time_masking"):
                kept = torch.rand(len(features) // 8 + 1, 1, device=device) >= masking
                features = features * kept.repeat_interleave(8, dim=0)[: len(features)]
            optimizer.zero_grad()
            _loss(model(features), labels, config.get("smoothing_loss", 0)).backward()
            optimizer.step()
            schedule.step()
        score = mean_accuracy([each.argmax(dim=1).cpu().numpy() for each in logits_of(model, val)], val) if val else 0
        if score > best_score or not val:
            best, best_score = copy.deepcopy(model), score
        if report:
            report(score)
    return best


def fit_all(
    config: dict[str, Any], train: list[Video], val: list[Video], classes: int, report: Report | None = None
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """For each validation video, the baseline's (T, K) logits and the transition models' (T, K-1) phases."""
    logits, picks = fit(config, train, val, classes, report), []
    for pair in range(classes - 1):
        parts = (
            [(x, torch.where((y == pair) | (y == pair + 1), y - pair, IGNORED)) for x, y in part]
            for part in (train, val)
        )
        picks.append([pair + each.argmax(dim=1) for each in fit(config | config.get("transition", {}), *parts, 2)])
    return [each.cpu().numpy() for each in logits], [
        torch.stack(own, 1).cpu().numpy() for own in zip(*picks, strict=True)
    ]
