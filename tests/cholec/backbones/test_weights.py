from unittest.mock import patch

import pytest

from cholec.backbones.settings import Backbone
from cholec.backbones.weights import locate_weights
from cholec.errors import InputError


def test_missing_weights_stop_with_the_remedy(tmp_path):
    with (
        patch("huggingface_hub.constants.HF_HUB_OFFLINE", True),
        patch("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path)),
        pytest.raises(InputError, match=r"backbone\.weights=FILE"),
    ):
        locate_weights(Backbone(model="resnet152.tv_in1k"))
    with pytest.raises(InputError, match="Did you mean 'resnet50'"):
        locate_weights(Backbone(model="resnt50"))
