"""The folder that holds all state, and where each thing lives in it."""

import os
import re
import shutil
import stat
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cholec.errors import InputError, suggestion
from cholec.files.writing import remove_abandoned, write_text
from cholec.settings import Settings
from search.errors import DISK_FULL, SearchError, is_disk_full
from search.workspace import mlflow_internals
from search.workspace.stored import read_stored

MIN_FREE_BYTES = 50_000_000  # below it no trial starts, which leaves the databases room to record that
_PROBE_BYTES = 65_536  # more than SQLite needs to open a database
_SUBFOLDERS = ("data", "weights", "cache", "searches", "artifacts")
# The names of the prepared files and the cache's entries. Pruning removes nothing that is named otherwise.
HASHED_NAME = re.compile(r"[0-9a-f]{24}([.-].*)?")
_SHARED_WITH_GROUP = stat.S_ISGID | stat.S_IRWXG


def checked_name(name: str, kind: str) -> str:
    """Return `name` if it is safe as a file's name, and else refuse it as the name of a `kind`, such as a search."""
    if not re.fullmatch(r"\w[\w.\- ]{0,59}(?<![. ])", name) or ".." in name:
        raise InputError(f"'{name}' cannot name a {kind}: use up to 60 letters, digits, spaces, '-', '_' and '.'.")
    return name


class _Marker(Settings):
    format: Literal[1] = 1
    artifacts: str  # the address that MLflow's database knows the artifacts by


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def open(cls, location: "Location" = None, create: bool = False) -> "Workspace":
        """Find a workspace, and bring it up to date if it has been moved.

        Args:
            location: Its folder. The default is `CHOLEC_WORKSPACE`, or else `./cholec-workspace`.
            create: Whether to make it if it is not there. Without this, nothing is ever created.
        """
        if isinstance(location, Workspace):
            location = location.root
        root = Path(location or os.environ.get("CHOLEC_WORKSPACE") or "cholec-workspace")
        workspace = cls(root.expanduser().resolve())
        if workspace.root.is_file():
            raise InputError(f"{workspace.root}: a workspace is a folder, and this is a file.")
        if workspace.exists:
            workspace._follow_move()
        elif create:
            workspace._create()
        if create:
            workspace.require_writable()
            workspace.remove_abandoned_drafts()
        return workspace

    def _create(self) -> None:
        """Make the folders private, since they will hold patients' frames."""
        for folder in (self.root / name for name in _SUBFOLDERS):
            if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
                raise InputError(f"{folder}: is in other use, and a workspace needs it. Name another --workspace.")
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        is_own = self.root.stat().st_uid == os.geteuid()
        if is_own and not any(self.root.iterdir()):  # a folder that is in other use keeps its mode
            self.root.chmod(self.folder_mode)
        for name in _SUBFOLDERS:
            folder = self.root / name
            folder.mkdir(mode=0o700, exist_ok=True)
            folder.chmod(self.folder_mode)
        self._write_marker()

    def _write_marker(self) -> None:
        write_text(self._marker_file, _Marker(artifacts=self.artifacts_uri).model_dump_json())

    def _follow_move(self) -> None:
        if self._marker_file.exists():
            marker = read_stored(_Marker, self._marker_file, "Delete it, and it will be written again.")
            if marker.artifacts == self.artifacts_uri:
                return
        if self.is_writable:
            if self.mlflow_file.exists():
                mlflow_internals.move_artifacts(self.mlflow_file, self.artifacts_uri)
            self._write_marker()

    @property
    def _marker_file(self) -> Path:
        return self.root / "workspace.json"

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def weights(self) -> Path:
        return self.root / "weights"

    @property
    def optuna_file(self) -> Path:
        return self.root / "optuna.db"

    @property
    def mlflow_file(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def artifacts_uri(self) -> str:
        return (self.root / "artifacts").as_uri()

    @property
    def exists(self) -> bool:
        """Whether it was ever made. One that has lost its marker is known by its prepared files."""
        if self._marker_file.exists():
            return True
        return any(HASHED_NAME.fullmatch(file.name) for file in self.data.glob("*/*"))

    @property
    def folder_mode(self) -> int:
        """The owner's alone, unless the workspace was set up for a team: a setgid folder that its group can write."""
        is_shared = self.root.stat().st_mode & _SHARED_WITH_GROUP == _SHARED_WITH_GROUP
        return stat.S_IRWXU | (_SHARED_WITH_GROUP if is_shared else 0)

    @property
    def nearly_full(self) -> bool:
        return shutil.disk_usage(self.root).free < MIN_FREE_BYTES

    def _write_error(self) -> OSError | None:
        """Try it, since only writing shows a read-only mount, a full disk and a spent quota alike."""
        try:
            with tempfile.TemporaryFile(dir=self.root) as probe:
                probe.write(bytes(_PROBE_BYTES))
        except OSError as error:
            return error
        return None

    @property
    def is_writable(self) -> bool:
        return self._write_error() is None

    def require_existing(self) -> None:
        """Refuse a folder that holds no workspace, which is most often a mistyped name."""
        if not self.exists:
            raise InputError(f"{self.root}: no such workspace. Name one with --workspace, or run `cholec prepare`.")

    def require_writable(self) -> None:
        """Refuse a workspace that is missing, read-only or full."""
        self.require_existing()
        error = self._write_error()
        if error and is_disk_full(error):
            raise SearchError(DISK_FULL)
        if error:
            raise InputError(f"{self.root}: this command must write to the workspace, and cannot ({error.strerror}).")

    def remove_abandoned_drafts(self) -> None:
        """Remove the unfinished files of processes that were killed. Those of living ones are left alone."""
        for folder in (self.root, self.data, self.weights, *self.data.glob("*/"), *self.root.glob("searches/*/")):
            remove_abandoned(folder)

    def dataset_file(self, name: str) -> Path:
        """Return where the manifest of the dataset `name` is, or would be."""
        return self.data / f"{checked_name(name, 'dataset')}.json"

    def search_folder(self, name: str) -> Path:
        """Return where the files of the search `name` are, or would be."""
        return self.root / "searches" / checked_name(name, "search")

    def datasets(self) -> list[str]:
        """Return the names of the prepared datasets."""
        return sorted(file.stem for file in self.data.glob("[!.]*.json"))

    def searches(self) -> list[str]:
        """Return the names of the searches."""
        return sorted(file.parent.name for file in self.root.glob("searches/*/search.json"))

    def require(self, kind: str, name: str, known: list[str]) -> None:
        """Refuse the `name` of a `kind` of thing, such as a dataset, unless it is one of the `known` names."""
        self.require_existing()
        if name not in known:
            raise InputError(f"No {kind} is named '{name}' in {self.root}. {suggestion(name, known)}")


Location = Workspace | str | Path | None
