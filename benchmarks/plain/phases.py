"""A baseline and its transition models, trained one after another. A video is a pair of features and labels."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from benchmarks.plain.models import MODELS

Video = tuple[torch.Tensor, torch.Tensor]
Config = dict[str, Any]  # architecture, lr and epochs; for Trans-SVNet also tecno_training
IGNORED = -1


def rate_factor(progress: float) -> float:
    """Return the cosine schedule's share of the full rate, at a `progress` from 0 to 1."""
    return min(1.0, 0.1 + progress * 18) * (1 + math.cos(math.pi * progress)) / 2


def mean_accuracy(predictions: list[np.ndarray], videos: list[Video]) -> float:
    """Return the mean over `videos` of the accuracy of their `predictions`."""
    scores = []
    for predicted, (_, labels) in zip(predictions, videos, strict=True):
        truth = labels.cpu().numpy()
        scores.append((predicted == truth)[truth != IGNORED].mean())
    return float(np.mean(scores))


@torch.no_grad()
def _logits_of(model: torch.nn.Module, videos: list[Video]) -> list[torch.Tensor]:
    return [model.eval()(features)[-1] for features, _ in videos]


def _with_labels(videos: list[Video]) -> list[Video]:
    return [(features, labels) for features, labels in videos if (labels != IGNORED).any()]


def _with_logits_beside(model: torch.nn.Module, videos: list[Video]) -> list[Video]:
    pairs = zip(videos, _logits_of(model, videos), strict=True)
    return [(torch.cat([features, logits], dim=1), labels) for (features, labels), logits in pairs]


def _two_phases(videos: list[Video], pair: int) -> list[Video]:
    return [(x, torch.where((y == pair) | (y == pair + 1), y - pair, IGNORED)) for x, y in videos]


def _best_model(config: Config, train: list[Video], val: list[Video], classes: int) -> torch.nn.Module:
    train, val = _with_labels(train), _with_labels(val)
    features, _ = train[0]
    model = MODELS[config["architecture"]](features.shape[1], classes).to(features.device)
    optimizer = torch.optim.Adam(model.parameters(), config["lr"])
    steps = config["epochs"] * len(train)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step / steps))
    best, best_score = model, -1.0
    for _ in range(config["epochs"]):
        model.train()
        for index in torch.randperm(len(train)):
            features, labels = train[index]
            logits = model(features)
            optimizer.zero_grad()
            functional.cross_entropy(logits.flatten(0, 1), labels.repeat(len(logits)), ignore_index=IGNORED).backward()
            optimizer.step()
            schedule.step()
        if val:
            score = mean_accuracy([logits.argmax(dim=1).cpu().numpy() for logits in _logits_of(model, val)], val)
            if score > best_score:
                best, best_score = copy.deepcopy(model), score
    return best


def _fit(config: Config, train: list[Video], val: list[Video], classes: int) -> list[np.ndarray]:
    if config["architecture"] == "trans_svnet":  # its frozen TeCNO's logits are computed once
        base = _best_model(config["tecno_training"] | {"architecture": "tecno"}, train, val, classes)
        train, val = _with_logits_beside(base, _with_labels(train)), _with_logits_beside(base, val)
    return [logits.cpu().numpy() for logits in _logits_of(_best_model(config, train, val, classes), val)]


def fit_all(
    config: Config, train: list[Video], val: list[Video], classes: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return, for each validation video, the baseline's (T, K) logits and the transition models' (T, K-1) phases.

    Args:
        config: The settings of every network.
        train: The training videos.
        val: The videos that choose each network's best epoch.
        classes: The number of phases.
    """
    logits = _fit(config, train, val, classes)
    picks_by_pair = []
    for pair in range(classes - 1):
        pair_logits = _fit(config, _two_phases(train, pair), _two_phases(val, pair), 2)
        picks_by_pair.append([pair + each.argmax(axis=1) for each in pair_logits])
    return logits, [np.stack(picks, axis=1) for picks in zip(*picks_by_pair, strict=True)]
