"""A timm trunk behind its input normalisation, and the heads that train it.

timm is imported where it is used: it takes seconds, and many searches never need it.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cholec.backbones.settings import Backbone, View
from cholec.errors import InputError, suggestion

_CHOLEC80_STATISTICS = ((0.4176, 0.2610, 0.2589), (0.2194, 0.1983, 0.1934))
_CLIP_HIDDEN = 256


def pretrained_config(model: str) -> Any:
    """Return timm's description of the weights of `model`, or raise an InputError that offers the nearest name."""
    import timm

    if not timm.is_model(model):
        raise InputError(
            f"backbone.model: timm has no '{model}'. {suggestion(model, ['tool_signals', *timm.list_models()])}"
        )
    try:
        return timm.get_pretrained_cfg(model) or timm.models.PretrainedCfg()
    except RuntimeError:
        tags = timm.list_pretrained(f"{model.partition('.')[0]}.*")
        raise InputError(f"backbone.model: timm has no weights '{model}'. {suggestion(model, tags)}") from None


def build_trunk(view: View, source: dict[str, Any] | None = None) -> Any:
    """Return the timm model of `view` without its classifier. Nothing is downloaded.

    `source` is `{"file": path}` or `{"state_dict": tensors}`, which timm converts and loads without checking that
    they are complete. Without it the weights are random.
    """
    import timm

    size: dict[str, Any] = {"img_size": view.image_size} if pretrained_config(view.model).fixed_input_size else {}
    overlay = source | {"custom_load": False} if source else None
    return timm.create_model(view.model, pretrained=bool(source), pretrained_cfg_overlay=overlay, num_classes=0, **size)


class Encoder(nn.Module):
    """A trunk behind its input normalisation.

    Args:
        view: The model, its image size and its normalisation.
        weights: A file of timm's own, or the saved tensors of `read_trunk_weights`. Without it the trunk is random.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, view: View, weights: Path | None = None) -> None:
        super().__init__()
        config = pretrained_config(view.model)
        trunk = build_trunk(view, {"file": str(weights)} if weights else None)
        self.trunk = trunk
        self.width: int = getattr(trunk, "head_hidden_size", trunk.num_features)
        mean, std = _CHOLEC80_STATISTICS if view.normalization == "cholec80" else (config.mean, config.std)
        self.register_buffer("mean", torch.tensor(mean) * 255)
        self.register_buffer("std", torch.tensor(std) * 255)

    def forward(self, images: Tensor) -> Tensor:
        """Turn (B, H, W, 3) uint8 RGB `images` into (B, width) features."""
        normalized = (images.to(self.mean.device) - self.mean).div_(self.std)
        return self.trunk(normalized.permute(0, 3, 1, 2))  # which is already channels-last in memory

    def stages(self) -> list[list[str]]:
        """Return the names of the stem's parameters, then those of each stage."""
        from timm.models import group_parameters

        return list(group_parameters(self.trunk, self.trunk.group_matcher(coarse=True)).values())


def _build_heads(settings: Backbone, width: int, phases: int, tools: int) -> nn.ModuleDict:
    heads = nn.ModuleDict()
    if settings.learns_phases:
        hidden = [nn.Linear(width, settings.head_hidden), nn.ReLU()] if settings.head_hidden else []
        heads["phase"] = nn.Sequential(*hidden, nn.Linear(settings.head_hidden or width, phases))
    if settings.learns_tools:
        heads["tools"] = nn.Linear(width, tools)
    return heads


class _ClipHead(nn.Module):
    """Reads a clip's features in order, so that the encoder learns what is of use over time."""

    def __init__(self, width: int, phases: int) -> None:
        super().__init__()
        self.cell = nn.GRU(width, _CLIP_HIDDEN, batch_first=True)
        self.leave = nn.Linear(_CLIP_HIDDEN, phases)

    def forward(self, clips: Tensor) -> Tensor:  # (clips, length, width) to (clips x length, phases)
        outputs, _ = self.cell(clips.float())
        return self.leave(outputs).flatten(0, 1)


class Learner(nn.Module):
    """An encoder with the heads that train it. Its first `frozen_stages` keep their weights and batch statistics.

    Args:
        settings: The model, its tasks and its heads.
        weights: The trunk's starting weights, as for `Encoder`.
        phases: The number of phases.
        tools: The number of tools.
    """

    def __init__(self, settings: Backbone, weights: Path | None, phases: int, tools: int) -> None:
        super().__init__()
        self.encoder = Encoder(settings.view, weights)
        self.heads = _build_heads(settings, self.encoder.width, phases, tools)
        self.clip_head = _ClipHead(self.encoder.width, phases) if settings.clip_length > 1 else None
        if settings.frozen_stages:
            self._freeze(settings)

    def _freeze(self, settings: Backbone) -> None:
        stages = self.encoder.stages()
        if settings.frozen_stages > len(stages):
            raise InputError(f"backbone.frozen_stages: {settings.model} has {len(stages)} stages.")
        for stage in stages[: settings.frozen_stages]:
            for name in stage:
                self.encoder.trunk.get_parameter(name).requires_grad_(False)

    def start_training(self) -> None:
        """Switch to training mode, but for frozen layers, whose batch statistics must not move."""
        self.train()
        for module in self.modules():
            if not list(module.parameters(recurse=False)):
                continue
            last_parameter = list(module.parameters())[-1]  # stages freeze from the front, so then all are frozen
            if not last_parameter.requires_grad:
                module.eval()

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        """Return each head's logits for `images`. Those shaped (clips, length, H, W, 3) also pass the clip head."""
        features = self.encoder(images.flatten(0, -4))
        logits = {task: head(features).float() for task, head in self.heads.items()}
        if self.clip_head and images.ndim == 5:
            logits["clip"] = self.clip_head(features.unflatten(0, images.shape[:2])).float()
        return logits
