import pytest

from search.running.resources import Node, Resources, Share


@pytest.mark.parametrize(
    ("resources", "backbone", "phase_model"),
    [
        (Resources([Node(16, 4)]), Share(4, 1, 4), Share(1, 0.25, 16)),
        (Resources([Node(16, 4)], gpu_limit=2), Share(4, 1, 2), Share(1, 0.25, 8)),
        (Resources([Node(16, 4)], gpu_limit=0), Share(8, 0, 2), Share(1, 0, 16)),
        (Resources([Node(0, 0), Node(16, 4), Node(8, 4)]), Share(2, 1, 8), Share(1, 0.5, 16)),
        (Resources([Node(2, 4)]), Share(1, 1, 2), Share(1, 1, 2)),
        (Resources([Node(2, 0)]), Share(2, 0, 1), Share(1, 0, 2)),
        (Resources([Node(16, 0)], backbone_trials=4, batch_pixels=32 * 64**2), Share(4, 0, 4), Share(1, 0, 16)),
        (Resources([Node(16, 0)], backbone_trials=40, batch_pixels=64 * 224**2), Share(8, 0, 2), Share(1, 0, 16)),
    ],
)
def test_devices_are_shared_without_oversubscription(resources, backbone, phase_model):
    assert (resources.share("backbone"), resources.share("phase_model")) == (backbone, phase_model)
