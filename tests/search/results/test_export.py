import shutil

import numpy as np
import pytest

import search
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace
from tests.spaces import TOOLS


def test_exported_features_import_with_the_videos_that_they_saw(searched, generated, tmp_path):
    search.export_features("first", out := tmp_path / "exported", workspace=searched)
    shutil.copytree(generated / "phase_annotations", out / "phase_annotations")
    search.prepare(out, "imported", workspace=searched)
    assert np.array_equal(
        load_dataset(Workspace(searched), "imported").features("video06"), np.load(out / "features/video06.npy")
    )
    for split, message in (
        ({"train": 4, "val": 1}, "trained on video01"),
        ({"train": 1, "val": 6, "test": 4}, "test video video04"),
    ):
        with pytest.raises(search.InputError, match=message):
            search.run_search(TOOLS | {"backbone": "imported", "split": split}, "imported", "s", workspace=searched)
