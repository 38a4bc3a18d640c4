"""A backbone as a config names it: one of timm's, or a model on the Hugging Face hub with its arguments."""

import re
from typing import Any

import msgspec

from bench.core.errors import UserError
from bench.core.files import to_plain

_HUB_PREFIX = re.compile(r"hf[-_]hub:")
_FETCHES_OR_READS = re.compile(r"pretrained|checkpoint|cache_dir|model_name")
_MLP_LAYERS = ("Mlp", "GluMlp", "SwiGLU", "SwiGLUPacked")


class BackboneSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    name: str  # timm's name for it, or hf-hub:<owner>/<model>
    options: dict[str, Any] = {}  # for timm.create_model
    data: str | None = None  # what it was trained on
    licence: str | None = None
    gated: bool = False  # whether its owner must grant access
    # From the hub's config, so that a stored run is built again without it.
    hub: str | None = None
    mean: tuple[float, float, float] | None = None
    std: tuple[float, float, float] | None = None

    @staticmethod
    def of(backbone: Any) -> BackboneSpec:
        try:
            return msgspec.convert(backbone if isinstance(backbone, dict) else {"name": str(backbone)}, BackboneSpec)
        except msgspec.ValidationError as error:
            raise UserError(f"model.backbone: {error}. Give a name, or a mapping with `name` and `options`.") from error

    @property
    def advice(self) -> str:
        if not self.gated:
            return ""
        repository = self.hub or _HUB_PREFIX.sub("", self.name)
        return f" It is gated: ask for access at huggingface.co/{repository}, and run `hf auth login`."

    def timm_options(self) -> dict[str, Any]:
        """They may come from someone's run, so none may make timm fetch or read anything."""
        import timm.layers

        if refused := [key for key in self.options if _FETCHES_OR_READS.search(key)]:
            raise UserError(f"model.backbone.options.{refused[0]} is not allowed. Give weights with pretrained=.")
        mlp_layer = self.options.get("mlp_layer")
        if mlp_layer not in (None, *_MLP_LAYERS):
            raise UserError(f"model.backbone.options.mlp_layer is not one of {', '.join(_MLP_LAYERS)}.")
        return self.options | ({"mlp_layer": getattr(timm.layers, mlp_layer)} if mlp_layer else {})


def with_hub_config(arguments: dict[str, Any]) -> dict[str, Any]:
    """A model's arguments, with the architecture that a hub's backbone has."""
    spec = BackboneSpec.of(arguments["backbone"])
    if not _HUB_PREFIX.match(spec.name):
        return arguments
    from timm.models import load_model_config_from_hf

    repository = _HUB_PREFIX.sub("", spec.name)
    try:
        config, architecture, options = load_model_config_from_hf(repository)
    except Exception as error:  # each hub and HTTP client has errors of its own
        raise UserError(
            f"The config of {spec.name} could not be fetched ({type(error).__name__}). Check its name and the "
            f"network.{spec.advice}"
        ) from error
    known = {"hub": repository, "mean": config.get("mean"), "std": config.get("std"), "options": options | spec.options}
    whole = msgspec.structs.replace(spec, name=architecture, licence=spec.licence or config.get("license"), **known)
    return arguments | {"backbone": to_plain(whole)}
