import torch

from cholec.device import unusable_gpus


def test_cards_that_the_driver_lists_and_torch_cannot_use_are_explained(monkeypatch):
    """With a driver that is too old, torch still counts the cards, through the driver's management library."""
    assert unusable_gpus() is None
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert all(words in unusable_gpus() for words in ("4 GPU", "driver 580", "CUDA 12"))
