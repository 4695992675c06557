"""The prepared frames of a workspace, and the scans of their videos, stored under a hash of the sources' content.

A source can therefore move, or change its mode, without being decoded again. Hashing reads the whole source, so an
empty file `<content>-<status>.seen` remembers the hash for as long as the source's status stays the same.
"""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cholec.data import frames
from cholec.data.forms import PictureForm
from cholec.data.frame_folder import FrameFolder
from cholec.data.frames import FrameStore, prepare_frame
from cholec.data.video import VideoFile
from cholec.errors import InputError
from cholec.files.writing import atomic, npy_bytes
from cholec.settings import digest


def _file_hash(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


@dataclass(frozen=True)
class PictureStore:
    """The folder that holds them."""

    folder: Path

    def _content(self, files: Sequence[Path]) -> str:
        stats = [file.stat() for file in files]
        status = digest(
            [(stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
        )
        seen = next(self.folder.glob(f"*-{status}.seen"), None)
        if seen:
            return seen.name.partition("-")[0]
        hashes = {file: _file_hash(file) for file in set(files)}
        content = digest([hashes[file] for file in files])
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / f"{content}-{status}.seen").touch()
        return content

    def scan(self, path: Path, form: PictureForm) -> VideoFile | FrameFolder:
        """Open the video or frame folder at `path` without decoding it. `form` says how frames are numbered."""
        if path.is_dir():
            return FrameFolder.scan(path, form)
        if not path.is_file():
            raise InputError(f"{path}: is a link to nothing.")
        saved = self.folder / f"{self._content([path])}-{frames.VERSION}.times.npy"
        with suppress(OSError, ValueError, EOFError):
            return VideoFile(path, np.load(saved))
        video = VideoFile.scan(path)
        with atomic(saved) as draft:
            draft.write_bytes(npy_bytes(video.times))
        return video

    def prepare(self, pictures: VideoFile | FrameFolder, rate: float, on_frame: Callable[[], None]) -> Path:
        """Return the file of a video's prepared frames, which is written unless it is there and intact.

        Args:
            pictures: The video.
            rate: Samples a second.
            on_frame: Called after each frame that had to be prepared.
        """
        files = pictures.sampled(rate) if isinstance(pictures, FrameFolder) else [Path(str(pictures.source))]
        path = self.folder / f"{self._content(files)}-{digest(rate, frames.VERSION)}.zip"
        with suppress(InputError):
            if FrameStore(path).is_intact():
                return path

        def prepared() -> Iterator[bytes]:
            for picture in pictures.pictures(rate):
                yield prepare_frame(picture)
                on_frame()

        FrameStore.write(path, prepared())
        return path

    def unused(self, frames_files: Collection[str]) -> list[Path]:
        """Return its files that are neither among the named `frames_files`, nor scans or hashes of their sources."""
        sources = {name.partition("-")[0] for name in frames_files}
        unused = []
        for file in self.folder.glob("*"):
            belongs_to_source = file.suffix != ".zip" and file.name.partition("-")[0] in sources
            if file.name not in frames_files and not belongs_to_source:
                unused.append(file)
        return unused
