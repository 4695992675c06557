from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from cholec.data.splits import Split
from search.trial.backbones import ready_backbone
from search.trial.features import features_of, share_the_work
from search.trial.sources import FeatureRequest
from tests.search.searches import stages_of
from tests.spaces import TINY_BACKBONE

TRAIN = ("video01", "video02", "video03")


def test_helpers_extract_only_the_videos_that_nobody_is_at_work_on(prepared):
    stages = stages_of(prepared, Split(train=TRAIN, val=[]))
    backbone = ready_backbone(stages, FeatureRequest(settings=TINY_BACKBONE))
    features = features_of(stages, backbone)
    with stages.cache.lock("features", features.key("video02")), ThreadPoolExecutor(1) as helper:
        helper.submit(share_the_work, stages, backbone, TRAIN).result(timeout=60)
    assert [bool(stages.cache.get("features", features.key(video))) for video in TRAIN] == [True, False, True]


def test_out_of_fold_features_come_from_a_backbone_that_never_saw_the_video(prepared):
    stages = stages_of(prepared, Split(train=TRAIN, val=["video04"]))
    request = FeatureRequest(settings=TINY_BACKBONE | {"task": "phase"})
    whole = features_of(stages, ready_backbone(stages, request))
    backbone = ready_backbone(stages, whole.source.made_out_of_fold(2))
    share_the_work(stages, backbone, stages.split.seen)
    assert (stages.cache.computed["backbone"], stages.cache.computed["features"]) == (3, 4)
    folded = features_of(stages, backbone)
    assert folded.key("video04") == whole.key("video04")
    without = replace(stages, split=Split(train=["video01", "video03"], val=[]))
    expected = features_of(without, ready_backbone(without, request, stop_after=whole.backbone.best.number))["video02"]
    assert (folded["video02"] == expected).all()
    assert (folded["video02"] != whole["video02"]).any()
    share_the_work(replace(stages, seed=1), backbone, TRAIN)  # as `confirm` does
    assert stages.cache.computed["backbone"] == 3
