from typing import ClassVar, Literal

import pytest

from cholec.backbones.settings import Backbone
from cholec.cascade.sweep import Sweep
from cholec.errors import InputError
from cholec.settings import Settings


class Stored(Settings):
    format: Literal[3] = 3
    migrations: ClassVar = {
        1: lambda old: {"minutes": old["hours"] * 60},
        2: lambda old: {"seconds": old["minutes"] * 60},
    }
    seconds: int


@pytest.mark.parametrize(
    "stored", [{"format": 1, "hours": 1}, {"format": 2, "minutes": 60}, {"format": 3, "seconds": 3600}]
)
def test_a_stored_document_passes_through_every_later_migration(stored):
    assert Stored.parse_stored(stored, "file").document() == {"format": 3, "seconds": 3600}


def test_a_newer_format_is_refused():
    with pytest.raises(InputError, match="file: written by a newer release"):
        Stored.parse_stored({"format": 4}, "file")


@pytest.mark.parametrize(
    ("kind", "written"),
    [
        (Backbone, {"frozen_stages": True}),
        (Backbone, {"color_jitter": True}),
        (Sweep, {"threshold": True}),
        (Sweep, {"buffer_size": [10, True]}),
    ],
    ids=str,
)
def test_a_boolean_is_not_a_number(kind, written):
    with pytest.raises(InputError, match=rf"^section\.{next(iter(written))}: expected a number \(got true\)"):
        kind.parse(written, "section")
