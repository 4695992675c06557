import shutil

import pytest

import search
from cholec.backbones import training
from search.errors import SearchError


def test_a_lost_backbone_that_trains_differently_is_not_put_under_the_networks_that_were_scored(searched, monkeypatch):
    train = training.train

    def as_on_a_gpu(*arguments, seed, **options):  # where the same seed gives other weights
        return train(*arguments, seed=seed + 1, **options)

    monkeypatch.setattr(training, "train", as_on_a_gpu)
    shutil.rmtree(searched / "cache/backbone")
    for _ in range(2):  # the second time, the other backbone is in the cache
        with pytest.raises(SearchError, match="training it again gave another model"):
            search.score_on_test("first", workspace=searched)
