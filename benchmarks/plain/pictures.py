"""Backbones with torchvision's transforms and a DataLoader, in fp32. The JPEGs are held in memory."""

import io
from collections.abc import Sequence

import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.plain.phases import rate_factor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Pictures(Dataset):
    def __init__(self, jpegs: Sequence[bytes], labels: Sequence[int], size: int, train: bool) -> None:
        varied = [
            transforms.RandomCrop(size),
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(0.1, 0.1, 0.1, 0.05),
            transforms.RandomRotation(5),
        ]
        steps = [transforms.Resize(round(size * 250 / 224)), *(varied if train else [transforms.CenterCrop(size)])]
        normalize = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        self.jpegs, self.labels = jpegs, labels
        self.transform = transforms.Compose([*steps, transforms.ToTensor(), normalize])

    def __len__(self) -> int:
        return len(self.jpegs)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.open(io.BytesIO(self.jpegs[index])).convert("RGB")), self.labels[index]


def fine_tune(model: torch.nn.Module, pictures: Pictures, *, lr: float, epochs: int, batch: int, workers: int) -> float:
    """The last epoch's mean loss."""
    loader = DataLoader(pictures, batch, shuffle=True, num_workers=workers, drop_last=True, pin_memory=DEVICE == "cuda")
    optimizer = torch.optim.Adam(model.to(DEVICE).train().parameters(), lr)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step / (epochs * len(loader))))
    for _ in range(epochs):
        losses = []
        for images, labels in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(images.to(DEVICE)), labels.to(DEVICE))
            loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.detach())
    return torch.stack(losses).mean().item()


@torch.no_grad()
def extract(trunk: torch.nn.Module, pictures: Pictures, workers: int) -> torch.Tensor:
    trunk.to(DEVICE).eval()
    loader = DataLoader(pictures, 32, num_workers=workers, pin_memory=DEVICE == "cuda")
    return torch.cat([trunk(images.to(DEVICE)) for images, _ in loader])
