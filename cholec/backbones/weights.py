"""Finding a backbone's starting weights. This is the only code that may download anything."""

from contextlib import suppress
from pathlib import Path

from cholec.backbones.network import pretrained_config
from cholec.backbones.settings import Backbone
from cholec.errors import InputError


def locate_weights(settings: Backbone) -> Path | None:
    """Return the checkpoint that `settings` name, downloaded if need be, or None for random weights or no network.

    A user's own file may have any layout, so it must pass through `read_trunk_weights` before it is loaded.
    """
    if settings.input != "pixels":
        return None
    config = pretrained_config(settings.model)
    if settings.weights == "random":
        return None
    if settings.weights != "pretrained":
        file = Path(settings.weights).expanduser()
        if not file.is_file():
            raise InputError(f"backbone.weights: '{file}' is not 'pretrained', 'random' or a file.")
        return file

    from huggingface_hub import hf_hub_download

    remedy = "Copy a checkpoint of this model here, and add --set backbone.weights=FILE."
    if not config.hf_hub_id:
        raise InputError(f"backbone.model: no pretrained weights are published for '{settings.model}'. {remedy}")
    with suppress(FileNotFoundError):
        return Path(hf_hub_download(config.hf_hub_id, "model.safetensors", local_files_only=True))
    try:
        return Path(hf_hub_download(config.hf_hub_id, "model.safetensors"))
    except Exception as error:  # the hub client's errors share no base class with its HTTP library's
        raise InputError(
            f"Could not download the weights of '{settings.model}' from huggingface.co/{config.hf_hub_id} "
            f"({type(error).__name__}). {remedy}"
        ) from None
