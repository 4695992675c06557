import json

import numpy as np
import pytest
import torch

from cholec.cascade.strategies import Strategy
from cholec.data.procedure import CHOLEC80_PHASES
from cholec.learning import snapshot
from cholec.recognizer import Description, Recognizer
from cholec.temporal.network import PhaseModels

FEATURES = 5 * np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
TRUTH = np.zeros(300, int)


def untrained(section, threshold=0.0):
    torch.manual_seed(0)
    models = PhaseModels.from_section(section, "test")
    parts = {f"transition.{pair}": models.transition.build(4, 2) for pair in range(6)}
    parts["baseline"] = models.baseline.build(4, 7)
    description = Description(
        phases=CHOLEC80_PHASES,
        tools=(),
        sample_rate=1,
        fps=25,
        generated=True,
        input="imported",
        view=None,
        precision="fp32",
        width=4,
        models=models,
        temperature=1,
        strategy=Strategy(kind="calibrated", buffer_size=1, thresholds=(threshold,) * 7),
    )
    weights = {f"{part}.{name}": tensor for part, model in parts.items() for name, tensor in snapshot(model).items()}
    return Recognizer(description, weights, "cpu")


@pytest.mark.parametrize("section", [{"layers": 3}, {"architecture": "lstm", "stride": 3, "memory": "both"}], ids=str)
def test_transition_models_that_fall_behind_answer_as_if_they_had_not(section):
    middle = np.median(untrained(section).evidence(FEATURES, TRUTH).inputs["calibrated"].confidence)
    model = untrained(section, float(middle))
    stream, buffer, answers = model.stream(), np.empty((1, 4), np.float32), []
    for row in FEATURES:
        buffer[0] = row  # a caller may reuse its array
        answers.append(stream.extend(buffer))
        assert max(map(len, stream._unread.values())) < 72
    ids, _, deciders = map(np.concatenate, zip(*answers, strict=True))
    expected = model.description.strategy.apply(model.evidence(FEATURES, TRUTH))
    assert (ids.tolist(), deciders.tolist()) == (expected[0].tolist(), expected[1].tolist())
    assert len(set(deciders)) > 2


def test_a_model_of_format_1_loads_without_its_loss_stride(tmp_path):
    model = untrained({"architecture": "trans_svnet", "transition": {"architecture": "tecno"}})
    model.save(tmp_path)
    old = model.description.document() | {"format": 1}
    baseline = old["models"]["baseline"]["architecture"]["trans_svnet"]
    for settings in (baseline, baseline["tecno"], old["models"]["transition"]["architecture"]["tecno"]):
        settings["loss_stride"] = "auto"
    (tmp_path / "recognizer.json").write_text(json.dumps(old))
    assert Recognizer.load(tmp_path).description == model.description
