"""The folder that holds all state, and where each thing lives in it."""

import json
import os
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import psutil

from cholec.errors import InputError, suggestion
from cholec.files.writing import write_text

FORMAT = 1
MIN_FREE_BYTES = 50_000_000  # below it no trial starts, which leaves the databases room to record that
_NETWORK_FILE_SYSTEMS = re.compile(
    r"nfs\d?|cifs|smb.*|lustre|gpfs|beegfs|ceph|afs|9p|fuse\.(ssh|gluster|s3|gcs|juice).*"
)
_ARTIFACT_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


def checked_name(name: str, kind: str) -> str:
    if not re.fullmatch(r"\w[\w.\- ]{0,59}(?<![. ])", name) or ".." in name:
        raise InputError(f"'{name}' cannot name a {kind}: use up to 60 letters, digits, spaces, '-', '_' and '.'.")
    return name


def file_system(path: Path) -> str:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def open(cls, location: "Workspace | str | Path | None" = None, create: bool = False) -> "Workspace":
        if isinstance(location, Workspace):
            location = location.root
        workspace = cls(
            Path(location or os.environ.get("CHOLEC_WORKSPACE") or "cholec-workspace").expanduser().resolve()
        )
        if workspace.root.is_file():
            raise InputError(f"{workspace.root}: a workspace is a folder, and this is a file.")
        marker, here = workspace.root / "workspace.json", {"format": FORMAT, "artifacts": workspace.artifacts_uri}
        stored = json.loads(marker.read_bytes()) if marker.exists() else None
        if stored and stored["format"] > FORMAT:
            raise InputError(f"{workspace.root}: written by a newer release. Upgrade cholec-search.")
        if stored and stored != here:
            workspace._follow_move(stored["artifacts"])
        if stored != here and (stored or create):
            write_text(marker, json.dumps(here))
        return workspace

    def _follow_move(self, old_uri: str) -> None:
        """MLflow stores absolute paths to artifacts, and has no call that changes them."""
        if self.mlflow_file.exists():
            with closing(sqlite3.connect(self.mlflow_file, timeout=60)) as database, database:
                for table, column in _ARTIFACT_COLUMNS:
                    database.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column}, 1, length(:old)) = :old",
                        {"old": f"{old_uri}/", "new": f"{self.artifacts_uri}/"},
                    )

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
    def mlflow_file(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def artifacts_uri(self) -> str:
        return (self.root / "artifacts").as_uri()

    @property
    def nearly_full(self) -> bool:
        return shutil.disk_usage(self.root).free < MIN_FREE_BYTES

    def sqlite_url(self, file: Path) -> str:
        if _NETWORK_FILE_SYSTEMS.fullmatch(kind := file_system(self.root)):
            raise InputError(
                f"{self.root} is on a network file system ({kind}), where SQLite can be corrupted. Use a local disk, "
                "or set CHOLEC_STORAGE_URL to a PostgreSQL database and MLFLOW_TRACKING_URI to an MLflow server."
            )
        return f"sqlite:///{re.sub(r'[%?#]', lambda mark: quote(mark[0]), str(file))}"

    def dataset_file(self, name: str) -> Path:
        return self.data / f"{checked_name(name, 'dataset')}.json"

    def search_folder(self, name: str) -> Path:
        return self.root / "searches" / checked_name(name, "search")

    def datasets(self) -> list[str]:
        return sorted(file.stem for file in self.data.glob("[!.]*.json"))

    def searches(self) -> list[str]:
        return sorted(file.parent.name for file in self.root.glob("searches/*/search.json"))

    def require(self, kind: str, name: str, known: list[str]) -> None:
        if name not in known:
            raise InputError(f"No {kind} is named '{name}' in {self.root}. {suggestion(name, known)}")


Location = Workspace | str | Path | None
