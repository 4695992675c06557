import ast
import inspect
from pathlib import Path

import search


def test_editors_are_told_of_exactly_the_names_that_the_api_has():
    (block,) = (node for node in ast.parse(Path(search.__file__).read_text()).body if isinstance(node, ast.If))
    assigned = {node.targets[0].id for node in block.body if isinstance(node, ast.Assign)}
    exported = {name.asname for node in block.body if isinstance(node, ast.ImportFrom) for name in node.names}
    assert (assigned | exported) - {None} == set(search.__all__)


def test_every_call_shows_its_signature_and_explains_its_arguments():
    for name in search.__all__:
        call = getattr(search, name)
        if inspect.isfunction(call):
            explained = call.__doc__ + (search.run_search.__doc__ if name == "dry_run" else "")
            parameters = inspect.signature(call).parameters
            assert parameters
            assert [each for each in parameters if f"{each}:" not in explained and f"`{each}`" not in explained] == []
