"""Generated procedures in Cholec80's layout, for the demo and for tests. They say nothing about real accuracy."""

import json
from pathlib import Path

import av
import cv2
import numpy as np

from cholec.data.procedure import CHOLEC80_PHASES, CHOLEC80_TOOLS

FPS = 5
_WIDTH, _HEIGHT = 128, 80
_SHARES = np.array([0.07, 0.33, 0.10, 0.27, 0.07, 0.10, 0.06])  # Cholec80's, with the short phases lengthened
_ORDERS = {  # and how many of Cholec80's surgeries take each
    (0, 1, 2, 3, 4, 5, 6): 51,
    (1, 2, 3, 4, 5, 6): 9,
    (0, 1, 2, 3, 4, 6): 6,
    (0, 1, 2, 3, 5, 4, 6): 12,
    (0, 1, 2, 3, 4, 6, 5): 3,
}
_TOOL_USE = np.array(  # phase x tool. The two dissections look alike, so only their place in time tells them apart.
    [
        [0.5, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
        [0.6, 0.03, 0.85, 0.0, 0.0, 0.02, 0.0],
        [0.6, 0.0, 0.0, 0.35, 0.6, 0.02, 0.0],
        [0.6, 0.03, 0.85, 0.0, 0.0, 0.02, 0.0],
        [0.8, 0.0, 0.0, 0.0, 0.0, 0.0, 0.85],
        [0.4, 0.45, 0.0, 0.0, 0.0, 0.7, 0.05],
        [0.3, 0.0, 0.0, 0.0, 0.0, 0.0, 0.7],
    ]
)
_TOOL_COLOURS = [
    (200, 200, 200),
    (230, 90, 30),
    (40, 230, 240),
    (220, 60, 220),
    (60, 220, 60),
    (230, 230, 40),
    (20, 20, 20),
]
_TOOL_SPELL = 3  # seconds for which a tool stays in or out of view


def _labels(seconds: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    weights = np.array(list(_ORDERS.values()))
    chosen = rng.choice(len(weights), p=weights / weights.sum())
    order = np.array(list(_ORDERS)[chosen])
    lengths = _SHARES[order] * seconds * rng.lognormal(0, 0.25, len(order))
    phases = np.repeat(order, np.maximum(2, lengths).astype(int))
    draws = rng.random((len(phases), len(CHOLEC80_TOOLS))).repeat(_TOOL_SPELL, axis=0)[: len(phases)]
    return phases, (draws < _TOOL_USE[phases]).astype(int)


def _picture(tissue: np.ndarray, tools: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    picture = np.roll(tissue, rng.integers(-6, 7, 2), axis=(0, 1))
    centre = np.array([_WIDTH // 2, _HEIGHT // 2])
    for tool in np.flatnonzero(tools):
        angle = 2 * np.pi * tool / len(tools) + rng.normal(0, 0.3)
        entry = centre + 60 * np.array([np.cos(angle), np.sin(angle)])
        tip = centre + rng.integers(-10, 11, 2)
        cv2.line(picture, entry.astype(int).tolist(), tip.tolist(), _TOOL_COLOURS[tool], 9)
    if rng.random() < 0.15:  # smoke
        picture = (picture * 0.1 + 150).astype(np.uint8)
    view = cv2.circle(np.zeros((_HEIGHT, _WIDTH), np.uint8), centre.tolist(), 46, 1, -1)
    return picture * view[..., None]


def _write_video(path: Path, tools: np.ndarray, rng: np.random.Generator) -> None:
    blotches = (np.array([60, 70, 160]) + rng.normal(0, 10, 3) + rng.normal(0, 18, (6, 9, 1))).clip(25, 255)
    tissue = cv2.resize(blotches.astype(np.uint8), (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", FPS, options={"threads": "1"})
        codec = stream.codec_context
        codec.width, codec.height, codec.bit_rate = _WIDTH, _HEIGHT, 150_000
        for present in tools:
            picture = _picture(tissue, present, rng)
            for _ in range(FPS):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="bgr24")))
        container.mux(stream.encode())


def generate(folder: Path, videos: int, seconds: int, seed: int = 0) -> None:
    """Write generated videos with their annotations and a `dataset.yaml`.

    Args:
        folder: Where to write them.
        videos: How many there are.
        seconds: About how long each lasts.
        seed: The same seed gives the same videos.
    """
    for part in ("videos", "phase_annotations", "tool_annotations"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "dataset.yaml").write_text(json.dumps({"generated": True}))
    for number in range(1, videos + 1):
        rng, name = np.random.default_rng([seed, number]), f"video{number:02d}"
        phases, tools = _labels(seconds, rng)
        _write_video(folder / "videos" / f"{name}.mp4", tools, rng)
        rows = [f"{frame}\t{CHOLEC80_PHASES[phase]}" for frame, phase in enumerate(phases.repeat(FPS))]
        (folder / "phase_annotations" / f"{name}-phase.txt").write_text("\n".join(["Frame\tPhase", *rows, ""]))
        np.savetxt(
            folder / "tool_annotations" / f"{name}-tool.txt",
            np.c_[np.arange(len(tools)) * FPS, tools],
            fmt="%d",
            delimiter="\t",
            header="\t".join(["Frame", *CHOLEC80_TOOLS]),
            comments="",
        )
