"""The report's figures. Users' names are drawn as plain text."""

import base64
import io
import math
import warnings
from collections.abc import Mapping, Sequence
from itertools import accumulate

import matplotlib
import numpy as np
from matplotlib.axis import Axis
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cholec.cascade.calibration import Reliability

_BLUE, _GREY = "#1f5fa8", "#9aa3ad"
_WHITE, _BLACK = (1.0, 1.0, 1.0, 1.0), (0.0, 0.0, 0.0, 1.0)
_PLAIN = {"parse_math": False}
_MAX_NAME = 40  # characters
_MAX_BARS = 12
_MAX_TICKS = 11
_LEGEND_COLUMNS = 4


def _figure(width: float, height: float) -> Figure:
    return Figure((width, height), dpi=130, layout="constrained")


def image_bytes(figure: Figure, picture_format: str = "png") -> bytes:
    """Return `figure` as a file's bytes, in a `picture_format` such as png, svg or pdf."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # letters that the bundled font lacks
        figure.savefig(buffer, format=picture_format)
    return buffer.getvalue()


def data_uri(figure: Figure) -> str:
    """Return `figure` as a PNG inside an address, so that a page needs no other file."""
    return f"data:image/png;base64,{base64.b64encode(image_bytes(figure)).decode()}"


def progress(minutes: Sequence[float], objectives: Sequence[float]) -> Figure:
    """Draw the complete trials' `objectives` against the `minutes` at which they finished, which are in order."""
    figure = _figure(5, 3.3)
    axes = figure.subplots()
    scores = 100 * np.array(objectives)
    axes.plot(minutes, scores, "o", color=_GREY, markersize=4, label="trial")
    axes.step(minutes, list(accumulate(scores, max)), where="post", color=_BLUE, label="best so far")
    axes.set(xlabel="Minutes of search", ylabel="Validation accuracy (%)", xlim=(0, None))
    axes.legend(frameon=False)
    return figure


def importance(shares: Mapping[str, float]) -> Figure:
    """Draw a bar for each of the first settings in `shares`, which lists the most important first."""
    figure = _figure(5, 3.3)
    axes = figure.subplots()
    names = list(shares)[:_MAX_BARS]
    names.reverse()  # bars are drawn from the bottom up
    axes.barh(range(len(names)), [shares[name] for name in names], color=_BLUE)
    axes.set_yticks(range(len(names)), names, **_PLAIN)
    axes.set_xlabel("Share of importance")
    return figure


def sweep(sizes: Sequence[int], thresholds: Sequence[float], accuracies: np.ndarray) -> Figure:
    """Draw what each setting of the cascade gains over the baseline.

    Args:
        sizes: The buffer sizes.
        thresholds: The thresholds, of which the first is 0 and gives the baseline.
        accuracies: The accuracy of each setting, as (thresholds, sizes).
    """
    figure = _figure(10, 2.8)
    axes = figure.subplots()
    gains = 100 * (accuracies - accuracies[0, 0]).T
    reach = max(1.0, float(gains.max()))
    image = axes.imshow(gains, aspect="auto", origin="lower", cmap="RdBu", vmin=-reach, vmax=reach)
    _label_cells(axes.xaxis, thresholds)
    _label_cells(axes.yaxis, sizes)
    axes.set(xlabel="Threshold t", ylabel="Buffer size N")
    figure.colorbar(image, label="Points over the baseline", extend="min")
    return figure


def _label_cells(axis: Axis, values: Sequence[float]) -> None:
    evenly_spaced = np.linspace(0, len(values) - 1, min(len(values), _MAX_TICKS))
    ticks = np.unique(evenly_spaced.round().astype(int))
    axis.set_ticks(ticks, [f"{values[tick]:g}" for tick in ticks])


def reliability(diagrams: Mapping[str, Reliability]) -> Figure:
    """Draw `diagrams` side by side. Each has its key as its title."""
    figure = _figure(10, 3.8)
    for axes, title in zip(figure.subplots(1, len(diagrams)), diagrams, strict=True):
        bins = diagrams[title]
        axes.plot([0, 1], [0, 1], "--", color=_GREY, label="perfect calibration")
        axes.bar(bins.confidences, bins.shares, 0.03, color=_GREY, alpha=0.5, label="share of samples")
        axes.plot(bins.confidences, bins.accuracies, "o-", color=_BLUE, label="accuracy")
        axes.set(title=title, xlabel="Confidence", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.legend(frameon=False, loc="upper left")
    return figure


def confusion(counts: np.ndarray, phases: Sequence[str]) -> Figure:
    """Draw the (true, predicted) `counts` of samples as percentages of each of the true `phases`."""
    side = min(14.0, 2.5 + 0.5 * len(phases))
    figure = _figure(side + 1, side)
    axes = figure.subplots()
    shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    for row, column in np.argwhere(shares >= 0.5):
        colour = "white" if shares[row, column] > 55 else "black"
        axes.text(column, row, f"{shares[row, column]:.0f}", ha="center", va="center", color=colour)
    names = [name[:_MAX_NAME] for name in phases]
    axes.set_xticks(range(len(phases)), names, rotation=40, ha="right", **_PLAIN)
    axes.set_yticks(range(len(phases)), names, **_PLAIN)
    axes.set(xlabel="Predicted (% of the true phase)", ylabel="True")
    return figure


def ribbon(rows: Mapping[str, np.ndarray], stepped_in: np.ndarray, phases: Sequence[str], rate: float) -> Figure:
    """Draw a video's phases as coloured bands along its time.

    Args:
        rows: The (T,) phase ids of each band, by its label.
        stepped_in: A (T,) mask of where a transition model decided, which is drawn as a last band.
        phases: The phases' names.
        rate: Samples a second.
    """
    legend_rows = math.ceil(len(phases) / _LEGEND_COLUMNS)
    figure = _figure(10, 0.9 + 0.27 * len(rows) + 0.2 * legend_rows)
    axes = figure.subplots()

    shades = _phase_colours(len(phases))
    colours = ListedColormap([_WHITE, *shades, _BLACK])  # for the ids from -1 (unlabelled) to one past the last
    bands = np.stack([*rows.values(), np.where(stepped_in, len(phases), -1)]) + 1
    minutes = bands.shape[1] / rate / 60
    axes.imshow(colours(bands), aspect="auto", extent=(0, minutes, len(bands), 0), interpolation="nearest")
    axes.hlines(range(1, len(bands)), 0, minutes, color="white", linewidth=2)
    axes.set_yticks(np.arange(len(bands)) + 0.5, [*rows, "Stepped in"])
    axes.set_xlabel("Minutes")

    handles = [Patch(color=shade) for shade in shades]
    labels = [f" {name[:_MAX_NAME]}" for name in phases]  # matplotlib hides a label that starts with an underscore
    legend = figure.legend(
        handles, labels, loc="outside lower center", ncols=_LEGEND_COLUMNS, frameon=False, fontsize=8
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _phase_colours(count: int) -> np.ndarray:
    if count > 20:
        return matplotlib.colormaps["turbo"](np.linspace(0, 1, count))
    return matplotlib.colormaps["tab10" if count <= 10 else "tab20"](np.arange(count))
