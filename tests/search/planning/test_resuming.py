import shutil

import pytest

import search
from tests.spaces import PIXELS


def test_a_changed_space_seed_or_dataset_is_refused_with_the_difference(searched, generated, tmp_path):
    def resume(space=PIXELS, **options):
        return search.run_search(space, "data", "first", workspace=searched, **options)

    assert sum(resume(trials=10)["trials"].values()) == 30
    with pytest.raises(search.InputError, match=r'- +"epochs": 4,\n\+ +"epochs": 5'):
        resume(overrides=["phase_model.epochs=5"])
    with pytest.raises(search.InputError, match='"seed": 3'):
        resume(seed=3)
    folder = shutil.copytree(generated, tmp_path / "changed")
    labels = folder / "phase_annotations/video02-phase.txt"
    labels.write_text(labels.read_text().replace("ClippingCutting", "Preparation"))
    search.prepare(folder, "data", workspace=searched)
    with pytest.raises(search.InputError, match=r'\+ +"video02"'):
        resume()
    assert search.score_on_test("first", workspace=searched)["accuracy"] > 0  # on the version that it pinned
