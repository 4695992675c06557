"""Spaces that run in seconds."""

import json

TINY_MODELS = {
    "epochs": 2,
    "lr": {"log": [3e-3, 3e-2]},
    "pruning": {"grace": 1},
    "architecture": {"choice": {"tecno": {"stages": 1, "layers": {"int": [1, 3]}}, "lstm": {"hidden": 8}}},
    "transition": {"epochs": 1},
}
TINY_SWEEP = {"buffer_size": {"sweep": [1, 5]}, "threshold": {"sweep": [0.5, 0.9, 1]}}
TINY_BACKBONE = {
    "model": "test_resnet",
    "weights": "random",
    "image_size": 32,
    "batch_size": 16,
    "epochs": 2,
    "lr": 5e-3,
}
TOOLS = {
    "split": "3/2/1",
    "backbone": "tool_signals",
    "phase_model": TINY_MODELS | {"trials": 4},
    "cascade": TINY_SWEEP,
}
PIXELS = TOOLS | {
    "backbone": TINY_BACKBONE | {"task": {"choice": ["both", "tools"]}, "scored_by": {"epochs": 1, "layers": 2}},
    "phase_model": TINY_MODELS | {"trials": 30, "epochs": 4, "reference": [{"architecture": "rnn", "lr": 1e-6}]},
}


def write_space(folder, space):
    (file := folder / "space.yaml").write_text(json.dumps(space))
    return file
