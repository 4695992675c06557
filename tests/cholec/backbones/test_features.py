import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from cholec.backbones.features import Extractor
from cholec.backbones.images import plain_image
from cholec.backbones.network import Encoder
from cholec.backbones.settings import Backbone
from cholec.backbones.weights import locate_weights
from cholec.learning import snapshot

CPU = torch.device("cpu")


@pytest.mark.parametrize("model", ["test_resnet", "resnet18", "test_efficientnet", "test_vit"])
@pytest.mark.parametrize("suffix", [".safetensors", ".pth"])
def test_features_from_a_local_checkpoint_equal_timms_own(dataset, tmp_path, model, suffix):
    original = timm.create_model(model)
    original(torch.randn(4, 3, 160, 160))  # gives batch norms statistics to fold
    for name, parameter in original.named_parameters():
        if "bn" in name:
            torch.nn.init.uniform_(parameter, 0.2, 1)
    {".safetensors": save_file, ".pth": torch.save}[suffix](
        original.state_dict(), file := tmp_path / f"weights{suffix}"
    )
    settings = Backbone(model=model, weights=str(file), image_size=160)
    extractor = Extractor(settings.view, snapshot(Encoder(settings.view, locate_weights(settings))), CPU, "fp32")
    jpegs, config = [dataset.frames("video01")[i] for i in range(3)], original.pretrained_cfg
    images = torch.tensor(
        (np.stack([plain_image(j, settings.view) for j in jpegs]) / 255 - config["mean"]) / config["std"]
    )
    with torch.no_grad():
        expected = original.eval().forward_head(
            original.forward_features(images.float().permute(0, 3, 1, 2)), pre_logits=True
        )
    np.testing.assert_allclose(np.concatenate(list(extractor.batches(jpegs))), expected, rtol=5e-3, atol=5e-3)
