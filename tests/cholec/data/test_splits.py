import pytest
from hypothesis import given
from hypothesis import strategies as st

from cholec.data.splits import Split, resolve_split
from cholec.errors import InputError

VIDEOS = [f"video{number:02d}" for number in range(1, 9)]


def test_splits_by_count_number_range_and_name():
    expected = Split(train=VIDEOS[:5], val=VIDEOS[5:7], test=VIDEOS[7:])
    assert resolve_split("5/2/1", VIDEOS) == expected
    assert resolve_split({"train": "1-4, 5", "val": [7, "Video06"], "test": 8}, VIDEOS) == expected
    folds = expected.folds(3)
    assert folds[0] == expected
    assert sorted(video for fold in folds for video in fold.val) == VIDEOS[:7]
    assert all(sorted(fold.seen) == VIDEOS[:7] for fold in folds)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"train": "1-4", "val": "4-5"}, "train and val overlap in video04"),
        ({"train": "1-4", "val": 5, "test": "5-8"}, "val and test overlap"),
        ({"train": "1-999999999", "val": 5}, "no videos have the number 999999999"),
        ({"train": "1-4", "vall": 5}, "Did you mean 'val'"),
        ({"train": "1-4"}, "at least one"),
        ("40/8/32", "needs 80 videos"),
    ],
)
def test_unsound_splits_are_refused(written, message):
    with pytest.raises(InputError, match=message):
        resolve_split(written, VIDEOS)


def test_a_range_passes_over_missing_numbers():
    assert resolve_split({"train": "1-4", "val": 5}, ["v1", "v2", "v4", "v5"]).train == ("v1", "v2", "v4")


def test_the_second_of_two_folds_trains_on_as_many_videos_as_the_first():
    split = resolve_split("40/8/32", [f"video{number}" for number in range(80)])
    first, second = split.folds(2)
    assert first == split
    assert (len(second.train), len(second.val)) == (40, 8)
    assert set(second.val) < set(split.train)
    assert sorted(second.seen) == sorted(split.seen)


@given(st.integers(2, 30), st.integers(2, 6))
def test_without_groups_every_nth_video_is_dealt_to_a_part(videos, count):
    split = Split(train=[f"v{number}" for number in range(videos + count)], val=["w"])
    expected = [split.train[part::count] for part in range(count)]
    assert split.dealt(count) == expected
    assert [fold.val for fold in split.folds(count + 1)[1:]] == expected
    assert "groups" not in split.model_dump()


@given(st.lists(st.integers(1, 6), min_size=5, max_size=9), st.integers(2, 5))
def test_folds_never_cut_a_group(sizes, count):
    groups = {f"s{group}": [f"v{group}x{video}" for video in range(size)] for group, size in enumerate(sizes)}
    videos = sorted(video for members in groups.values() for video in members)
    split = resolve_split({"train": list(groups)[1:], "val": "s0"}, videos, groups)
    for fold in Split.model_validate_json(split.model_dump_json()).folds(count):
        assert fold.val and sorted(fold.seen) == videos
        for part in (fold.val, *split.dealt(2)):
            assert all(set(members) <= set(part) or not set(members) & set(part) for members in groups.values())


def test_a_split_may_not_cut_a_group_nor_ask_for_more_folds_than_groups():
    groups = {"Ann": VIDEOS[:4], "Bob": VIDEOS[4:6], "Cy": VIDEOS[6:]}
    assert resolve_split("4/2/2", VIDEOS, groups) == resolve_split(
        {"train": "ann", "val": ["Bob"], "test": "7-8"}, VIDEOS, groups
    )
    with pytest.raises(InputError, match="'Bob' has videos in both train and val"):
        resolve_split("5/1/2", VIDEOS, groups)
    with pytest.raises(InputError, match="2 groups of training videos; there are 1"):
        resolve_split("4/2/2", VIDEOS, groups).folds(2)
    with pytest.raises(InputError, match="both a group and the video video01"):
        resolve_split({"train": 1, "val": 2}, VIDEOS, {"1": VIDEOS[:4], "2": VIDEOS[4:]})
