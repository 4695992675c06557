"""The command that lists and copies spaces."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from search.cli.outputs import ForceOption, takes_stdout
from search.cli.terminal import JsonOption, show
from search.report.tables import Table


def spaces(
    name: Annotated[str | None, Argument(metavar="[SPACE]", help="Print this space.")] = None,
    out: Annotated[Path | None, Option(help="Write it to this file instead.")] = None,
    schema: Annotated[bool, Option("--schema", help="The JSON schema of spaces, for editors.")] = False,
    force: ForceOption = False,
    workspace: Annotated[Path | None, Option(hidden=True)] = None,
    as_json: JsonOption = False,
) -> None:
    """List the shipped spaces, or copy one out to edit."""
    from cholec.files.outputs import Outputs
    from search.space.shipped import space_file

    if name:
        inputs = [space_file(name)]
        text = inputs[0].read_text(encoding="utf-8")
    elif schema:
        from search.space.schema import schema_text

        inputs = []
        text = schema_text()
    else:
        _list_spaces(as_json)
        return

    if out is None:
        show({"text": text}, lambda _: [text.rstrip()], as_json)
    else:
        Outputs("spaces", force, inputs).write(out, text.encode())
        show({"out": str(out)}, lambda _: [f"Wrote {out}."], as_json, stderr=takes_stdout([out]))


def _list_spaces(as_json: bool) -> None:
    from cholec.files.reading import read_yaml
    from search.space.shipped import shipped_spaces

    descriptions = {name: read_yaml(file)["description"] for name, file in shipped_spaces().items()}
    table = Table("Spaces", ["Name", "What"], list(descriptions.items()))
    show({"spaces": descriptions}, lambda _: [table], as_json)
