"""The one way a picture is prepared, for training and prediction alike, and the store that keeps the results."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from cholec.errors import InputError
from cholec.files.writing import atomic
from cholec.settings import digest

VERSION = 1  # of `prepare_frame` and the store's layout
SIZE = 250
MAX_PIXELS = 8192 * 4320
_JPEG_QUALITY = 90
_BLACK = 15  # grey level
_MASK_ROWS = 120


def cut_margins(picture: np.ndarray) -> np.ndarray:
    """The bounding box of the endoscope's view. A picture that is dark, or nearly all dark, stays whole."""
    stride = max(1, len(picture) // _MASK_ROWS)
    grey = cv2.cvtColor(np.ascontiguousarray(picture[::stride, ::stride]), cv2.COLOR_BGR2GRAY)
    lit = cv2.medianBlur((grey > _BLACK).view(np.uint8), 5)  # drops specks and thin on-screen text
    left, top, width, height = (stride * value for value in cv2.boundingRect(lit))
    return picture[top : top + height, left : left + width] if min(width, height) >= len(picture) / 8 else picture


def prepare_frame(picture: np.ndarray) -> bytes:
    """(H, W, 3) BGR to a JPEG of SIZE x SIZE without margins. It looks at no other frame, so it is causal."""
    view = cut_margins(picture)
    while min(view.shape[:2]) >= 2 * SIZE:  # halving is OpenCV's fast case of area averaging
        view = view[: len(view) // 2 * 2, : view.shape[1] // 2 * 2]
        view = cv2.resize(view, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    small = cv2.resize(view, (SIZE, SIZE), interpolation=cv2.INTER_LINEAR)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def decode_image(data: bytes, where: object = "image", halved: bool = False) -> np.ndarray:
    """JPEG or PNG to (H, W, 3) BGR. Half the height and width spares a JPEG much of its decoding."""
    mode = cv2.IMREAD_REDUCED_COLOR_2 if halved else cv2.IMREAD_COLOR
    picture = cv2.imdecode(np.frombuffer(data, np.uint8), mode) if data else None
    if picture is None:
        raise InputError(f"{where}: not a readable JPEG or PNG.")
    check_size(picture.shape[1], picture.shape[0], where)
    return picture


def check_size(width: int, height: int, where: object) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{where}: {width}x{height} is past the limit of {MAX_PIXELS:,} pixels a frame.")


class FrameStore:
    """One video's prepared frames: an uncompressed zip of JPEGs. Threads may share it."""

    def __init__(self, path: Path) -> None:
        try:
            self._zip = zipfile.ZipFile(path)
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"{path}: prepared frames are unreadable ({error}). Run `cholec prepare` again.") from None
        self._entries = self._zip.infolist()

    @staticmethod
    def write(path: Path, frames: Iterable[bytes]) -> None:
        with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            for index, frame in enumerate(frames):
                archive.writestr(zipfile.ZipInfo(f"{index:06d}.jpg"), frame)

    def __getitem__(self, sample: int) -> bytes:
        """Labels may outlast their video by a moment; the last frame stands in for those samples."""
        return self._zip.read(self._entries[min(sample, len(self._entries) - 1)])

    def is_intact(self) -> bool:
        return self._zip.testzip() is None

    def fingerprint(self) -> str:
        return digest([(entry.CRC, entry.file_size) for entry in self._entries])
