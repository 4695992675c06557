"""The one way a picture is prepared, for training and prediction alike, and the store that keeps the results."""

import io
import warnings
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from cholec.errors import InputError
from cholec.files.writing import atomic
from cholec.settings import digest

VERSION = 2  # of how a video is timed and decoded, of `prepare_frame`, and of the store's layout
SIZE = 250
MAX_PIXELS = 8192 * 4320
_JPEG_QUALITY = 90
_BLACK = 15  # grey level
_MASK_ROWS = 120


def cut_margins(picture: np.ndarray) -> np.ndarray:
    """Return the endoscope's view in a BGR `picture`. One that is dark, or nearly all dark, stays whole."""
    stride = max(1, len(picture) // _MASK_ROWS)
    grey = cv2.cvtColor(np.ascontiguousarray(picture[::stride, ::stride]), cv2.COLOR_BGR2GRAY)
    lit = cv2.medianBlur((grey > _BLACK).view(np.uint8), 5)  # drops specks and thin on-screen text
    left, top, width, height = (stride * value for value in cv2.boundingRect(lit))
    if min(width, height) < len(picture) / 8:
        return picture
    return picture[top : top + height, left : left + width]


def prepare_frame(picture: np.ndarray) -> bytes:
    """Return a BGR `picture` as a JPEG of SIZE x SIZE without margins. It looks at no other frame, so it is causal."""
    view = cut_margins(picture)
    while min(view.shape[:2]) >= 2 * SIZE:  # halving is OpenCV's fast case of area averaging
        view = view[: len(view) // 2 * 2, : view.shape[1] // 2 * 2]
        view = cv2.resize(view, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    small = cv2.resize(view, (SIZE, SIZE), interpolation=cv2.INTER_LINEAR)
    _, jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return jpeg.tobytes()


def decode_prepared(jpeg: bytes, halved: bool = False) -> np.ndarray:
    """Return a `jpeg` from `prepare_frame` as BGR. If `halved`, it has half the height and width, which is faster."""
    return _decode(jpeg, cv2.IMREAD_REDUCED_COLOR_2 if halved else cv2.IMREAD_COLOR, "a prepared frame")


def decode_image(data: bytes, where: object = "image") -> np.ndarray:
    """Return a user's JPEG or PNG `data` as (H, W, 3) BGR. One that is too large is refused unread, named `where`."""
    width, height = _size_in_header(data, where)
    check_size(width, height, where)
    return _decode(data, cv2.IMREAD_COLOR, where)


def _size_in_header(data: bytes, where: object) -> tuple[int, int]:
    try:
        # Pillow has a limit of its own, above ours, and warns on the way to it.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(io.BytesIO(data), formats=("JPEG", "PNG")).size
    except Image.DecompressionBombError:
        raise InputError(f"{where}: its size is past the limit of {MAX_PIXELS:,} pixels a frame.") from None
    except (OSError, ValueError):
        raise InputError(f"{where}: not a readable JPEG or PNG.") from None


def _decode(data: bytes, mode: int, where: object) -> np.ndarray:
    with suppress(cv2.error):
        picture = cv2.imdecode(np.frombuffer(data, np.uint8), mode)
        if picture is not None:
            return picture
    raise InputError(f"{where}: not a readable JPEG or PNG.")


def check_size(width: int, height: int, where: object) -> None:
    """Refuse a picture of `width` by `height` pixels that is past the limit, in a message that starts with `where`."""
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
        """Store the prepared `frames` at `path`, which appears only once it is whole."""
        with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            for index, frame in enumerate(frames):
                archive.writestr(zipfile.ZipInfo(f"{index:06d}.jpg"), frame)

    def __getitem__(self, sample: int) -> bytes:
        """Labels may outlast their video by a moment; the last frame stands in for those samples."""
        return self._zip.read(self._entries[min(sample, len(self._entries) - 1)])

    def is_intact(self) -> bool:
        """Read every frame, and return whether all match their checksums."""
        return self._zip.testzip() is None

    def fingerprint(self) -> str:
        """Return a name that depends only on the frames' content."""
        return digest([(entry.CRC, entry.file_size) for entry in self._entries])
