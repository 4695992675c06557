"""The published phase models in plain PyTorch. Each maps (T, D) features to (stages, T, K) logits."""

import torch
from torch import nn
from torch.nn import functional


class Residual(nn.Module):
    def __init__(self, channels: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.padding = 2 * dilation
        self.dilated = nn.Conv1d(channels, channels, 3, dilation=dilation)
        self.mix, self.dropout = nn.Conv1d(channels, channels, 1), nn.Dropout(dropout)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.dropout(self.mix(self.dilated(functional.pad(x, (self.padding, 0))).relu()))


class TeCNO(nn.Module):
    def __init__(
        self, inputs: int, classes: int, stages: int = 2, layers: int = 8, channels: int = 32, dropout: float = 0.5
    ) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(classes if stage else inputs, channels, 1),
                *(Residual(channels, 2**i, dropout) for i in range(layers)),
                nn.Conv1d(channels, classes, 1),
            )
            for stage in range(stages)
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        outputs = [self.stages[0](features.T[None])]
        for stage in self.stages[1:]:
            outputs.append(stage(outputs[-1].softmax(dim=1)))
        return torch.cat(outputs).transpose(1, 2)


class LSTM(nn.Module):
    def __init__(self, inputs: int, classes: int, hidden: int = 64, sequence_length: int = 100) -> None:
        super().__init__()
        self.lstm, self.out, self.length = nn.LSTM(inputs, hidden), nn.Linear(hidden, classes), sequence_length

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        outputs, state = [], None
        for window in features.split(self.length if self.training else len(features)):
            output, state = self.lstm(window, state)
            state = tuple(part.detach() for part in state)
            outputs.append(output)
        return self.out(torch.cat(outputs))[None]


class Block(nn.Module):
    def __init__(self, width: int, heads: int = 8, size: int = 32) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value = (nn.Linear(width, heads * size, bias=False) for _ in range(3))
        self.out = nn.Linear(heads * size, width, bias=False)
        self.feed_forward = nn.Sequential(nn.Linear(width, 32, bias=False), nn.ReLU(), nn.Linear(32, width, bias=False))

    def forward(self, queries: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        parts = (self.query(queries), self.key(tokens), self.value(tokens))
        found = functional.scaled_dot_product_attention(
            *(part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        )
        x = functional.layer_norm(queries + self.out(found.transpose(1, 2).flatten(2)), queries.shape[-1:])
        return functional.layer_norm(x + self.feed_forward(x), x.shape[-1:])


class TransSVNet(nn.Module):
    """All windows in one batch. Its input is the features with a trained TeCNO's logits beside them."""

    def __init__(self, inputs: int, classes: int, sequence_length: int = 30) -> None:
        super().__init__()
        self.length, self.classes, width = sequence_length, classes, classes if classes > 2 else 8
        self.embed = nn.Identity() if width == classes else nn.Linear(classes, width, bias=False)
        self.ask = nn.Linear(inputs - classes, width, bias=False)
        self.encoder, self.decoder = Block(width), Block(width)
        self.out = nn.Identity() if width == classes else nn.Linear(width, classes)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        features, logits = rows[:, : -self.classes], rows[:, -self.classes :]
        windows = self.embed(functional.pad(logits, (0, 0, self.length - 1, 0))).unfold(0, self.length, 1).mT
        return self.out(self.decoder(self.ask(features).tanh()[:, None], self.encoder(windows, windows))[:, 0])[None]


MODELS = {"tecno": TeCNO, "lstm": LSTM, "trans_svnet": TransSVNet}
