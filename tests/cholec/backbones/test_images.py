import cv2
import numpy as np
import pytest

from cholec.backbones.images import augmented_image, plain_image
from cholec.backbones.settings import Backbone


def test_augmentation_is_off_when_asked_and_keeps_rgb_order():
    picture = np.zeros((250, 250, 3), np.uint8)
    picture[:, :100, 2] = 200  # red on the left, in OpenCV's order
    jpeg, off = cv2.imencode(".jpg", picture)[1].tobytes(), {"crop": "none", "color_jitter": 0, "rotation": 0}
    plain = plain_image(jpeg, Backbone(**off).view)
    assert plain[100, 20].tolist() == pytest.approx([200, 0, 0], abs=3)
    assert np.array_equal(augmented_image(jpeg, Backbone(**off, flip=False), np.random.default_rng(0)), plain)
    flipped = {augmented_image(jpeg, Backbone(**off), np.random.default_rng(seed)).tobytes() for seed in range(9)}
    assert flipped == {plain.tobytes(), plain[:, ::-1].tobytes()}
