import pytest

from cholec.errors import InputError
from cholec.files.reading import parse_yaml


def nested(levels, template):
    text = "&a0 {k: 1}"
    for level in range(1, levels):
        text = f"&a{level} " + template.format(inner=text, alias=f"*a{level - 1}")
    return text


BOMBS = {  # just past the limit, so that a reader without one fails this test and does not hang
    "aliases": nested(8, "[{inner}" + ", {alias}" * 8 + "]"),
    "merges": nested(19, "{{<<: [{inner}, {alias}]}}"),
    "a long text": f"[&a {'x' * 10_000}{', *a' * 100}]",
    "itself": "&a [*a]",
}


@pytest.mark.parametrize("kind", BOMBS)
def test_yaml_that_expands_past_the_limit_is_refused(kind):
    with pytest.raises(InputError, match=r"dataset\.yaml: too large"):
        parse_yaml(BOMBS[kind], "dataset.yaml")


def test_ordinary_anchors_and_merges_work():
    tree = parse_yaml("a: &base {lr: 1e-4, epochs: 2}\nb: {<<: *base, epochs: 3}\nc: *base", "space")
    assert tree["b"] == {"lr": 1e-4, "epochs": 3}
    assert tree["c"] == tree["a"]
    assert parse_yaml("", "space") is None
