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


class Encoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, view: View, weights: Path | None = None) -> None:
        """`weights` is a checkpoint of the timm model; without it the trunk is random. Nothing is downloaded."""
        import timm

        super().__init__()
        config = pretrained_config(view.model)
        size: dict[str, Any] = {"img_size": view.image_size} if config.fixed_input_size else {}
        trunk: Any = timm.create_model(
            view.model,
            pretrained=weights is not None,
            pretrained_cfg_overlay={"file": str(weights), "custom_load": False} if weights else None,
            num_classes=0,
            **size,
        )
        self.trunk = trunk
        self.width: int = getattr(trunk, "head_hidden_size", trunk.num_features)
        mean, std = _CHOLEC80_STATISTICS if view.normalization == "cholec80" else (config.mean, config.std)
        self.register_buffer("mean", torch.tensor(mean) * 255)
        self.register_buffer("std", torch.tensor(std) * 255)

    def forward(self, images: Tensor) -> Tensor:
        """(B, H, W, 3) uint8 RGB to (B, width). The permuted batch is already channels-last."""
        return self.trunk((images.to(self.mean.device) - self.mean).div_(self.std).permute(0, 3, 1, 2))

    def stages(self) -> list[list[str]]:
        """Parameter names of the stem, then of each stage."""
        from timm.models import group_parameters

        return list(group_parameters(self.trunk, self.trunk.group_matcher(coarse=True)).values())


def build_heads(settings: Backbone, width: int, phases: int, tools: int) -> nn.ModuleDict:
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
        self.cell, self.leave = nn.GRU(width, _CLIP_HIDDEN, batch_first=True), nn.Linear(_CLIP_HIDDEN, phases)

    def forward(self, clips: Tensor) -> Tensor:  # (clips, length, width) to (clips x length, phases)
        return self.leave(self.cell(clips.float())[0]).flatten(0, 1)


class Learner(nn.Module):
    """An encoder with its heads, of which the first `frozen_stages` keep their weights and batch statistics."""

    def __init__(self, settings: Backbone, weights: Path | None, phases: int, tools: int) -> None:
        super().__init__()
        self.encoder = Encoder(settings.view, weights)
        self.heads = build_heads(settings, self.encoder.width, phases, tools)
        self.clip_head = _ClipHead(self.encoder.width, phases) if settings.clip_length > 1 else None
        stages = self.encoder.stages()
        if settings.frozen_stages > len(stages):
            raise InputError(f"backbone.frozen_stages: {settings.model} has {len(stages)} stages.")
        for name in (name for stage in stages[: settings.frozen_stages] for name in stage):
            self.encoder.trunk.get_parameter(name).requires_grad_(False)

    def start_training(self) -> None:
        self.train()
        for module in self.modules():
            own = list(module.parameters(recurse=False))
            if own and not list(module.parameters())[-1].requires_grad:
                module.eval()

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        """Each head's logits for every image. (clips, length, H, W, 3) images also go through the clip head."""
        features = self.encoder(images.flatten(0, -4))
        logits = {task: head(features).float() for task, head in self.heads.items()}
        if self.clip_head and images.ndim == 5:
            logits["clip"] = self.clip_head(features.unflatten(0, images.shape[:2])).float()
        return logits
