import numpy as np
import pytest

from cholec.cascade.calibration import ece, fit_temperature, nll


def test_temperature_is_recovered_and_lowers_nll_and_ece():
    rng = np.random.default_rng(0)
    honest = rng.normal(0, 2, (20_000, 5))
    truth = (honest + rng.gumbel(size=honest.shape)).argmax(axis=1)
    temperature = fit_temperature(honest * 3, truth)
    assert temperature == pytest.approx(3, rel=0.03)
    assert nll(honest * 3, truth, temperature) < nll(honest * 3, truth)
    assert ece(honest * 3, truth, temperature) < 0.015 < 0.15 < ece(honest * 3, truth)


def test_ece_and_nll_by_hand():
    logits, truth = np.log([[0.9, 0.1], [0.9, 0.1], [0.3, 0.7], [0.3, 0.7]]), np.array([0, 1, 1, 1])
    assert ece(logits, truth) == pytest.approx(0.5 * 0.4 + 0.5 * 0.3)
    assert nll(logits, truth) == pytest.approx(-np.log([0.9, 0.1, 0.7, 0.7]).mean())
