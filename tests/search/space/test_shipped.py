import json

import jsonschema
import pytest

from search.space.definition import backbone_from, phase_models_from
from search.space.reading import read_space, read_tree
from search.space.schema import schema_text
from search.space.shipped import shipped_spaces


@pytest.mark.parametrize("name", shipped_spaces())
def test_shipped_spaces_are_sound_and_fit_the_schema(name):
    assert read_space(name).top.description
    jsonschema.validate(read_tree(name), json.loads(schema_text()))


@pytest.mark.parametrize("wrong", [{"phase_model": {"epocs": 3}}, {"backbone": {"task": {"choice": ["phases"]}}}])
def test_the_schema_catches_mistakes(wrong):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(wrong, json.loads(schema_text()))


def test_the_cascade_papers_reference_is_its_published_recipe():
    space = read_space("cascade-paper")
    backbone, models = backbone_from(space.backbone_references[0]), phase_models_from(space.phase_references[0])[0]
    assert (backbone.model, backbone.optimizer, backbone.lr, backbone.batch_size) == (
        "resnet50.tv_in1k",
        "sgd",
        5e-3,
        100,
    )
    assert (models.context, models.baseline.training.lr) == ("clip", 1e-3)
    assert sum(p.numel() for p in models.baseline.build(2048, 7).parameters()) == 132_846 + 29_568
