"""The command that lists and copies spaces."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cholec.errors import InputError
from search.cli.terminal import JsonOption, show
from search.report.tables import Table


def spaces(
    name: Annotated[str | None, Argument(metavar="[SPACE]", help="Print this space.")] = None,
    out: Annotated[Path | None, Option(help="Write it to this new file instead.")] = None,
    schema: Annotated[bool, Option("--schema", help="The JSON schema of spaces, for editors.")] = False,
    workspace: Annotated[Path | None, Option(hidden=True)] = None,
    as_json: JsonOption = False,
) -> None:
    """List the shipped spaces, or copy one out to edit."""
    from cholec.files.reading import read_yaml
    from cholec.files.writing import write_text
    from search.space.shipped import shipped_spaces, space_file

    if not name and not schema:
        listed = {each: read_yaml(file)["description"] for each, file in shipped_spaces().items()}
        return show({"spaces": listed}, lambda _: [Table("Spaces", ["Name", "What"], list(listed.items()))], as_json)
    if name:
        text = space_file(name).read_text(encoding="utf-8")
    else:
        from search.space.schema import schema_text

        text = schema_text()
    if out is None:
        return show({"text": text}, lambda _: [text.rstrip()], as_json)
    if out.exists():
        raise InputError(f"{out}: is there already. Name a new file.")
    write_text(out, text)
    show({"out": str(out)}, lambda _: [f"Wrote {out}."], as_json)
