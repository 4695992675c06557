"""Importing the code that a registered model carries, apart from any other copy of it in the process.

The modules live under a private package, so they neither use nor replace the caller's modules of the same names. Their
own `import` statements are led to that package, whenever they run. This file needs the standard library alone, because
a model runs it before anything else of `cholec` can be imported.
"""

import builtins
import hashlib
import importlib
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Collection, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

_PREFIX = "_carried_"
_CREATING = threading.Lock()


def public_name(module: str) -> str:
    """Return the name of `module` as its author wrote it, without the private package that it may be under."""
    return re.sub(rf"^{_PREFIX}[0-9a-f]+\.", "", module)


def carried_code(folder: Path, leave_out: Collection[str] = ()) -> "CarriedCode":
    """Make the modules and packages in `folder` importable, for as long as the process lives.

    Args:
        folder: The code. It is copied, so it may be deleted afterwards and nothing is written to it.
        leave_out: The names of entries in `folder` for which the process's own modules are to be used.
    """
    files = {}
    checksum = hashlib.sha256()
    for file in sorted(folder.rglob("*")):
        relative = file.relative_to(folder)
        if file.is_file() and relative.parts[0] not in leave_out and "__pycache__" not in relative.parts:
            files[relative] = file
            checksum.update(os.fsencode(relative) + hashlib.sha256(file.read_bytes()).digest())
    package = _PREFIX + checksum.hexdigest()[:16]
    with _CREATING:
        if package not in sys.modules:  # the same code is imported once
            CarriedCode(package, files).install()
    return sys.modules[package].__carried_code__


class CarriedCode:
    """One copy of some top-level modules and packages. Get it from `carried_code`."""

    def __init__(self, package: str, files: Mapping[Path, Path]) -> None:
        self._package = package
        self._names = {relative.parts[0].partition(".")[0] for relative in files}
        self._folder = tempfile.TemporaryDirectory(prefix="cholec-code-")
        for relative, file in files.items():
            copy = Path(self._folder.name, relative)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        self._builtins = vars(builtins) | {"__import__": self._import_statement}
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(
            import_module=self.import_module, __getattr__=lambda name: getattr(importlib, name)
        )

    def install(self) -> None:
        """Add the private package to the process."""
        spec = ModuleSpec(self._package, loader=None, is_package=True)
        spec.submodule_search_locations = [self._folder.name]
        root = module_from_spec(spec)
        vars(root)["__carried_code__"] = self
        sys.meta_path.insert(0, self)
        sys.modules[self._package] = root

    def holds(self, name: str) -> bool:
        """Say whether the top-level module or package of the module `name` is in this copy."""
        return name.partition(".")[0] in self._names

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        """Import `name`, relative to `package`, as `importlib.import_module` does, but from this copy if it is here."""
        return importlib.import_module(self._private(name), package and self._private(package))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Find the module `name` on `path` for Python's import system, if it is under the private package."""
        if not name.startswith(f"{self._package}."):
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self._builtins)
        return spec

    def _private(self, name: str) -> str:
        return f"{self._package}.{name}" if self.holds(name) else name

    def _import_statement(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        if level or not self.holds(name):  # a relative import stays in the private package by itself
            module = builtins.__import__(name, globals, locals, fromlist, level)
            return self._importlib if module is importlib else module
        module = builtins.__import__(self._private(name), globals, locals, fromlist)
        return module if fromlist else self.import_module(name.partition(".")[0])  # `import a.b` binds `a`


class _Loader(SourceFileLoader):
    """Runs a module with other built-ins, which is where an `import` statement finds `__import__`."""

    def __init__(self, name: str, path: str, own_builtins: dict[str, object]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)
