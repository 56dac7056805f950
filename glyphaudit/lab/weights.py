"""A lab model as one safetensors file. Its metadata holds the blueprint, so the file alone rebuilds the model."""

import json
import math
from typing import Annotated, Literal

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError

from glyphaudit.errors import InputError
from glyphaudit.lab.base import Generative
from glyphaudit.lab.diffusion import Diffusion
from glyphaudit.lab.vae import Vae

ARCHITECTURES: dict[str, type[Generative]] = {"vae": Vae, "diffusion": Diffusion}
MAX_CHANNELS = 4
MAX_SIDE = 512
MAX_CLASSES = 1000
# One key: safetensors writes several in no fixed order, and the bytes must not vary.
METADATA_KEY = "glyphaudit.lab"

Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Number = Annotated[int, Field(ge=-(2**63), lt=2**63, strict=True)]
Text = Annotated[str, Field(max_length=1000)]


class Blueprint(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    architecture: str
    shape: tuple[Annotated[int, Field(ge=1, le=MAX_CHANNELS)], Side, Side]
    labels: list[Number] | list[Text] = Field(max_length=MAX_CLASSES)
    """The label of each class that the model is conditioned on; empty when it is unconditional."""

    @property
    def classes(self) -> int:
        return max(1, len(self.labels))

    def build(self, seed: int) -> Generative:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return ARCHITECTURES[self.architecture](self.shape, self.classes)


def require_architecture(architecture: str) -> None:
    if architecture not in ARCHITECTURES:
        raise InputError(f"The lab has no architecture {architecture!r}. Choose {' or '.join(ARCHITECTURES)}.")


def pack(blueprint: Blueprint, model: Generative) -> bytes:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    return safetensors.torch.save(tensors, {METADATA_KEY: blueprint.model_dump_json()})


def unpack(weights: bytes) -> tuple[Blueprint, Generative]:
    """The file is untrusted: it must be large enough for the model that it asks for, before that is built."""
    try:
        tensors = safetensors.torch.load(weights)
        header = json.loads(weights[8 : 8 + int.from_bytes(weights[:8], "little")])
        blueprint = Blueprint.model_validate_json((header.get("__metadata__") or {})[METADATA_KEY])
    except (SafetensorError, KeyError, ValidationError) as error:
        raise _unusable("they are not safetensors with a lab blueprint of this version") from error
    if blueprint.architecture not in ARCHITECTURES or blueprint.classes * math.prod(blueprint.shape) > len(weights):
        raise _unusable("their blueprint describes another model")
    model = blueprint.build(seed=0)
    if _layout(tensors) != _layout(model.state_dict()):
        raise _unusable("their tensors do not fit their blueprint")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise _unusable("they hold NaN or infinite values")
    model.load_state_dict(tensors)
    return blueprint, model


def _layout(tensors: dict[str, torch.Tensor]) -> dict[str, tuple[torch.Size, torch.dtype]]:
    return {name: (tensor.shape, tensor.dtype) for name, tensor in tensors.items()}


def _unusable(cause: str) -> InputError:
    return InputError(f"The weights are not a lab model: {cause}. Use weights from `glyphaudit lab train`.")
