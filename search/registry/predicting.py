"""Predicting for one input or a folder of videos, and writing what the user asked for."""

from pathlib import Path
from typing import Any

from cholec.cascade.rule import BASELINE
from cholec.data import frame_folder, video
from cholec.data.names import TABLE_SUFFIXES, by_id, files_in, visible
from cholec.errors import InputError
from cholec.files.writing import atomic
from cholec.prediction import Prediction
from cholec.recognizer import Recognizer

_SUFFIXES = {"pixels": video.SUFFIXES, "tool_signals": TABLE_SUFFIXES, "imported": {".npy"}}
_OUTPUTS = {"phases": "-phase.txt", "details": "-details.csv", "segments": "-segments.csv", "timeline": "-timeline.png"}


def _write(kind: str, prediction: Prediction, path: Path) -> None:
    if kind != "timeline":
        {"phases": prediction.write, "details": prediction.write_details, "segments": prediction.write_segments}[kind](
            path
        )
        return
    from search.report import figures

    figure = figures.ribbon(
        {"Phase": prediction.ids}, prediction.deciders != BASELINE, prediction.phase_names, prediction.sample_rate
    )
    with atomic(path) as draft:
        draft.write_bytes(figures.image_bytes(figure, path.suffix[1:].lower()))


def _inputs(recognizer: Recognizer, source: Path) -> dict[str, Path] | None:
    """Each video of a folder that holds several; None where `source` is one video."""
    kind = recognizer.description.input
    found = files_in(source, _SUFFIXES[kind])
    if not found and kind == "pixels" and not files_in(source, frame_folder.SUFFIXES):
        found = [entry for entry in visible(source) if files_in(entry, frame_folder.SUFFIXES)]
    return by_id(found) if found else None


def predict_files(recognizer: Recognizer, source: Path, outputs: dict[str, Path], fps: float | None) -> dict[str, Any]:
    """`outputs` maps `phases`, `details`, `segments` and `timeline` to files or, for several videos, to folders.

    Videos that can be read are written even if others cannot.
    """
    several = _inputs(recognizer, source)
    inputs = several or {source.stem: source}
    targets = {
        name: {kind: place / f"{name}{_OUTPUTS[kind]}" if several else place for kind, place in outputs.items()}
        for name in inputs
    }
    taken = {path.resolve() for path in inputs.values()}
    for kind, path in (item for paths in targets.values() for item in paths.items()):
        if path.resolve() in taken or path.is_dir():
            raise InputError(f"{path}: is an input, a folder or another output. Write to another file.")
        if kind == "timeline" and path.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"{path}: a timeline is a .png, .svg or .pdf file.")
        taken.add(path.resolve())
    done, problems = {}, []
    for name, path in inputs.items():
        try:
            prediction = recognizer.predict(path, fps)
        except InputError as error:
            problems.append(str(error))
            continue
        for kind, target in targets[name].items():
            _write(kind, prediction, target)
        done[name] = {"samples": len(prediction.ids), **{kind: str(target) for kind, target in targets[name].items()}}
    if problems:
        raise InputError("\n".join([*problems, *([f"The other {len(done)} were written."] if done else [])]))
    return {
        "videos": done,
        "sample_rate": recognizer.description.sample_rate,
        "generated": recognizer.description.generated,
    }
