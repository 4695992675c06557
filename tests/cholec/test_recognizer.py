import numpy as np
import pytest

from benchmarks.speed.phase_models import untrained_recognizer


@pytest.mark.parametrize("section", [{"layers": 3}, {"architecture": "lstm", "stride": 3, "memory": "both"}], ids=str)
def test_transition_models_that_fall_behind_answer_as_if_they_had_not(section):
    features = 5 * np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
    about, truth = {"input": "imported", "view": None, "width": 4}, np.zeros(300, int)
    middle = np.median(untrained_recognizer(section, 0, **about).evidence(features, truth).inputs["calibrated"][1])
    model = untrained_recognizer(section, float(middle), **about)
    model.description = model.description.model_copy(
        update={"strategy": model.description.strategy.model_copy(update={"buffer_size": 1})}
    )
    stream, buffer, answers = model.stream(), np.empty((1, 4), np.float32), []
    for row in features:
        buffer[0] = row  # a caller may reuse its array
        answers.append(stream.extend(buffer))
        assert max(map(len, stream._unread.values())) < 72
    ids, _, deciders = map(np.concatenate, zip(*answers, strict=True))
    expected = model.description.strategy.apply(model.evidence(features, truth))
    assert (ids.tolist(), deciders.tolist()) == (expected[0].tolist(), expected[1].tolist())
    assert len(set(deciders)) > 2
