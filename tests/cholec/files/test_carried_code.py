import importlib
import shutil
import sys

import pytest

from cholec.files.carried_code import carried_code, public_name

WAYS = """
import importlib
import json
from importlib import import_module

import carried_example.parts.value
import carried_example.parts.value as renamed
from carried_example.parts import value
from carried_example.parts.value import VALUE

from .parts import value as relative


def every_way():
    from carried_example.late import VALUE as absolute_late
    from .later import VALUE as relative_late

    modules = [carried_example.parts.value, renamed, value, relative]
    modules += [importlib.import_module("carried_example.late"), import_module(".late", "carried_example")]
    return {VALUE, absolute_late, relative_late, *(module.VALUE for module in modules)}
"""


def write_package(folder, value):
    package = folder / "carried_example"
    (package / "parts").mkdir(parents=True)  # a namespace package
    (package / "__init__.py").touch()
    (package / "ways.py").write_text(WAYS)
    for name in ("parts/value.py", "late.py", "later.py"):
        (package / name).write_text(f"VALUE = {value!r}")
    return folder


@pytest.fixture
def installed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(write_package(tmp_path / "installed", "installed"))
    yield
    for name in [name for name in sys.modules if name.startswith("carried_example")]:
        del sys.modules[name]


def test_each_copy_imports_itself_in_every_way_and_leaves_the_installed_one_alone(installed, tmp_path):
    path = list(sys.path)
    first = carried_code(write_package(tmp_path / "first", "first")).import_module("carried_example.ways")
    assert "carried_example" not in sys.modules
    callers = importlib.import_module("carried_example.ways")
    second = carried_code(write_package(tmp_path / "second", "second")).import_module("carried_example.ways")
    shutil.rmtree(tmp_path / "first")

    assert [each.every_way() for each in (first, callers, second)] == [{"first"}, {"installed"}, {"second"}]
    assert (sys.modules["carried_example.ways"], sys.path) == (callers, path)
    assert first.json is sys.modules["json"]
    assert first.importlib.reload is importlib.reload
    assert public_name(first.__name__) == public_name(callers.__name__) == "carried_example.ways"
    assert not list((tmp_path / "second").rglob("__pycache__"))


def test_a_module_that_the_copy_lacks_is_not_taken_from_the_installed_package(installed, tmp_path):
    folder = write_package(tmp_path / "copy", "copy")
    (folder / "carried_example/late.py").unlink()
    with pytest.raises(ModuleNotFoundError):
        carried_code(folder).import_module("carried_example.ways").every_way()


def test_what_is_left_out_comes_from_the_process(installed, tmp_path):
    folder = write_package(tmp_path / "copy", "copy")
    (folder / "single.py").write_text("from carried_example.late import VALUE")
    assert carried_code(folder, leave_out=["carried_example"]).import_module("single").VALUE == "installed"
    assert carried_code(folder).import_module("single").VALUE == "copy"


def test_the_same_code_is_imported_once(tmp_path):
    assert carried_code(write_package(tmp_path / "a", 1)) is carried_code(write_package(tmp_path / "b", 1))
