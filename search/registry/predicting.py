"""Predicting for one input or a folder of videos, and writing what the user asked for."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field

from cholec.cascade.rule import BASELINE
from cholec.data import frame_folder, video
from cholec.data.names import TABLE_SUFFIXES, by_id, files_in, visible
from cholec.errors import InputError
from cholec.files.outputs import Outputs, is_stream
from cholec.prediction import Prediction, files_read
from cholec.recognizer import Recognizer
from cholec.settings import Frozen

OutputKind = Literal["phases", "details", "segments", "timeline"]
OutputPaths = Mapping[OutputKind, Path]

_INPUT_SUFFIXES = {"pixels": video.SUFFIXES, "tool_signals": TABLE_SUFFIXES, "imported": {".npy"}}
_ENDINGS = {"phases": "-phase.txt", "details": "-details.csv", "segments": "-segments.csv", "timeline": "-timeline.png"}
_PICTURE_FORMATS = ("png", "svg", "pdf")


def _not_asked_for(path: str | None) -> bool:
    return path is None


class PredictedVideo(Frozen):
    """How many samples one video has, and where its outputs went."""

    samples: int
    phases: str
    details: str | None = Field(None, exclude_if=_not_asked_for)
    segments: str | None = Field(None, exclude_if=_not_asked_for)
    timeline: str | None = Field(None, exclude_if=_not_asked_for)


class PredictedVideos(Frozen):
    """What `predict` wrote, by the name of each video."""

    videos: dict[str, PredictedVideo]
    sample_rate: float
    generated: bool  # the model was trained on generated data


def predict_files(
    recognizer: Recognizer, source: Path, paths: OutputPaths, outputs: Outputs, fps: float | None = None
) -> PredictedVideos:
    """Label one video or a folder of them, and write the outputs.

    Every output is checked before the first video is read. The videos that can be read are written even if others
    cannot, and those are then named in one `InputError`.

    Args:
        recognizer: The model.
        source: A video, a frame folder, a tool file or a features file, or a folder of those.
        paths: Where each kind of output goes; `phases` is required. For several videos, each is a folder.
        outputs: Which existing files may be replaced.
        fps: The rate that numbered files or rows count in, where that is not the training data's.
    """
    inputs = _videos_in(recognizer, source)
    if inputs:
        targets = {name: _paths_in_folders(name, paths) for name in inputs}
    else:
        inputs = {source.stem: source}
        targets = {source.stem: paths}

    protected = [file for path in inputs.values() for file in files_read(path)]
    all_paths = [path for own in targets.values() for path in own.values()]
    replace(outputs, inputs=protected).check(all_paths)
    for own in targets.values():
        if "timeline" in own:
            _picture_format(own["timeline"])

    videos, problems = {}, []
    for name, path in inputs.items():
        try:
            prediction = recognizer.predict(path, fps)
        except InputError as error:
            problems.append(str(error))
            continue
        for kind, target in targets[name].items():
            outputs.write(target, _content(prediction, kind, target))
        written: dict[str, str] = {kind: str(target) for kind, target in targets[name].items()}
        videos[name] = PredictedVideo(samples=len(prediction.ids), **written)

    if problems:
        if videos:
            problems.append(f"The other {len(videos)} were written.")
        raise InputError("\n".join(problems))
    description = recognizer.description
    return PredictedVideos(videos=videos, sample_rate=description.sample_rate, generated=description.generated)


def _videos_in(recognizer: Recognizer, source: Path) -> dict[str, Path]:
    """Return each video of a folder that holds several, and nothing where `source` is itself one video."""
    kind = recognizer.description.input
    found = files_in(source, _INPUT_SUFFIXES[kind])
    if not found and kind == "pixels" and not files_in(source, frame_folder.SUFFIXES):
        found = [entry for entry in visible(source) if files_in(entry, frame_folder.SUFFIXES)]
    return by_id(found) if found else {}


def _paths_in_folders(name: str, folders: OutputPaths) -> OutputPaths:
    paths = {}
    for kind, folder in folders.items():
        discarded = folder == Path(os.devnull)
        paths[kind] = folder if discarded else folder / f"{name}{_ENDINGS[kind]}"
    return paths


def _picture_format(path: Path) -> str:
    suffix = path.suffix.lower().removeprefix(".")
    if suffix in _PICTURE_FORMATS:
        return suffix
    if is_stream(path):
        return "png"
    raise InputError(f"{path}: a timeline is a .png, .svg or .pdf file.")


def _content(prediction: Prediction, kind: OutputKind, path: Path) -> bytes:
    match kind:
        case "phases":
            return prediction.phases_text().encode()
        case "details":
            return prediction.details_text().encode()
        case "segments":
            return prediction.segments_text().encode()
        case "timeline":
            return _timeline(prediction, _picture_format(path))


def _timeline(prediction: Prediction, picture_format: str) -> bytes:
    from search.report import figures  # matplotlib takes a second to import

    stepped_in = prediction.deciders != BASELINE
    figure = figures.ribbon({"Phase": prediction.ids}, stepped_in, prediction.phase_names, prediction.sample_rate)
    return figures.image_bytes(figure, picture_format)
