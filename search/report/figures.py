"""The report's figures. Each returns a matplotlib figure; users' names are drawn as plain text."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from itertools import accumulate

import matplotlib
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

_BLUE, _GREY = "#1f5fa8", "#9aa3ad"
_PLAIN = {"parse_math": False}


def _figure(width: float, height: float) -> Figure:
    return Figure((width, height), dpi=130, layout="constrained")


def image_bytes(figure: Figure, kind: str = "png") -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # letters that the bundled font lacks
        figure.savefig(buffer, format=kind)
    return buffer.getvalue()


def data_uri(figure: Figure) -> str:
    return f"data:image/png;base64,{base64.b64encode(image_bytes(figure)).decode()}"


def progress(minutes: Sequence[float], objectives: Sequence[float]) -> Figure:
    """Complete trials in the order that they finished."""
    axes = (figure := _figure(5, 3.3)).subplots()
    scores = 100 * np.array(objectives)
    axes.plot(minutes, scores, "o", color=_GREY, markersize=4, label="trial")
    axes.step(minutes, list(accumulate(scores, max)), where="post", color=_BLUE, label="best so far")
    axes.set(xlabel="Minutes of search", ylabel="Validation accuracy (%)", xlim=(0, None))
    axes.legend(frameon=False)
    return figure


def importance(shares: Mapping[str, float]) -> Figure:
    axes = (figure := _figure(5, 3.3)).subplots()
    top = list(shares.items())[:12][::-1]
    axes.barh(range(len(top)), [share for _, share in top], color=_BLUE)
    axes.set_yticks(range(len(top)), [name for name, _ in top], **_PLAIN)
    axes.set_xlabel("Share of importance")
    return figure


def sweep(sizes: Sequence[int], thresholds: Sequence[float], accuracies: np.ndarray) -> Figure:
    """`accuracies` is (thresholds, sizes), with the baseline in the first row."""
    axes = (figure := _figure(10, 2.8)).subplots()
    gains = 100 * (accuracies - accuracies[0, 0]).T
    reach = max(1.0, float(gains.max()))
    image = axes.imshow(gains, aspect="auto", origin="lower", cmap="RdBu", vmin=-reach, vmax=reach)
    for place, values in ((axes.set_xticks, thresholds), (axes.set_yticks, sizes)):
        ticks = np.unique(np.linspace(0, len(values) - 1, min(len(values), 11)).round().astype(int))
        place(ticks, [f"{values[tick]:g}" for tick in ticks])
    axes.set(xlabel="Threshold t", ylabel="Buffer size N")
    figure.colorbar(image, label="Points over the baseline", extend="min")
    return figure


def reliability(diagrams: Mapping[str, tuple[np.ndarray, np.ndarray, np.ndarray]]) -> Figure:
    figure = _figure(10, 3.8)
    for axes, (title, (shares, said, right)) in zip(figure.subplots(1, len(diagrams)), diagrams.items(), strict=True):
        axes.plot([0, 1], [0, 1], "--", color=_GREY, label="perfect calibration")
        axes.bar(said, shares, 0.03, color=_GREY, alpha=0.5, label="share of samples")
        axes.plot(said, right, "o-", color=_BLUE, label="accuracy")
        axes.set(title=title, xlabel="Confidence", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.legend(frameon=False, loc="upper left")
    return figure


def confusion(counts: np.ndarray, phases: Sequence[str]) -> Figure:
    """`counts` is (true, predicted)."""
    side = min(14.0, 2.5 + 0.5 * len(phases))
    axes = (figure := _figure(side + 1, side)).subplots()
    shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    for row, column in np.argwhere(shares >= 0.5):
        colour = "white" if shares[row, column] > 55 else "black"
        axes.text(column, row, f"{shares[row, column]:.0f}", ha="center", va="center", color=colour)
    names = [name[:40] for name in phases]
    axes.set_xticks(range(len(phases)), names, rotation=40, ha="right", **_PLAIN)
    axes.set_yticks(range(len(phases)), names, **_PLAIN)
    axes.set(xlabel="Predicted (% of the true phase)", ylabel="True")
    return figure


def ribbon(rows: Mapping[str, np.ndarray], stepped_in: np.ndarray, phases: Sequence[str], rate: float) -> Figure:
    """One band for each row of phase ids, and one that marks where a transition model decided."""
    palette = "tab10" if len(phases) <= 10 else "tab20" if len(phases) <= 20 else "turbo"
    shades = matplotlib.colormaps[palette](
        np.arange(len(phases)) if len(phases) <= 20 else np.linspace(0, 1, len(phases))
    )
    legend_rows = -(-len(phases) // 4)
    axes = (figure := _figure(10, 0.9 + 0.27 * len(rows) + 0.2 * legend_rows)).subplots()
    bands = np.stack([*rows.values(), np.where(stepped_in, len(phases), -1)]) + 1
    colours = ListedColormap([(1.0, 1.0, 1.0, 1.0), *shades, (0.0, 0.0, 0.0, 1.0)])
    extent = (0, bands.shape[1] / rate / 60, len(bands), 0)
    axes.imshow(colours(bands), aspect="auto", extent=extent, interpolation="nearest")
    axes.hlines(range(1, len(bands)), 0, extent[1], color="white", linewidth=2)
    axes.set_yticks(np.arange(len(bands)) + 0.5, [*rows, "Stepped in"])
    axes.set_xlabel("Minutes")
    handles = [Patch(color=shade) for shade in shades]
    legend = figure.legend(
        handles, [f" {name[:40]}" for name in phases], loc="outside lower center", ncols=4, frameon=False, fontsize=8
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
