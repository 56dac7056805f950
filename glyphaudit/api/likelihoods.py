"""Where a model's likelihood comes from: a lab model's verified weights, or the user's callback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import torch

from glyphaudit.api.loading import Loader
from glyphaudit.errors import InputError
from glyphaudit.evaluation.engine import ModelLikelihood
from glyphaudit.lab.models import LabModel, load
from glyphaudit.records.files import FileRef

KINDS = ("exact", "bound")
SCALES = ("density", "dequantised", "discrete")
Callback = Callable[[Any], Any]


def lab_model(loader: Loader, weights: FileRef) -> LabModel:
    return load(b"".join(loader.file(weights).value.members.values()))


def lab_likelihood(loader: Loader, weights: FileRef) -> ModelLikelihood:
    model = lab_model(loader, weights)
    return ModelLikelihood(model.log_likelihood, "bound", model.likelihood_method, "discrete", model.reconstruct)


def callback_likelihood(
    log_likelihood: Callback, kind: str | None, scale: str, reconstruct: Callback | None
) -> ModelLikelihood:
    if kind not in KINDS:
        raise InputError("Say what `log_likelihood` returns: likelihood_kind='exact', or 'bound' for an ELBO.")
    if scale not in SCALES:
        raise InputError(f"likelihood_scale is one of {', '.join(SCALES)}, not {scale!r}.")
    adapted = _Adapted(reconstruct) if reconstruct else None
    return ModelLikelihood(
        _Adapted(log_likelihood), cast(Any, kind), "the author's callback", cast(Any, scale), adapted
    )


class _Adapted:
    """Calls a user's function with what it takes: tensors on its module's device, or else numpy arrays."""

    def __init__(self, function: Callback) -> None:
        self._function = function
        owner = getattr(function, "__self__", function)
        self._module = owner if isinstance(owner, torch.nn.Module) else None
        self._takes_tensors: bool | None = True if self._module else None  # the probe on train settles it

    def __call__(self, images: Any) -> Any:
        if self._takes_tensors is None:
            try:
                output = self._call(images.copy())
            except (TypeError, AttributeError):
                self._takes_tensors = True
            else:
                self._takes_tensors = False
                return output
        if not self._takes_tensors:
            return self._call(images)
        weight = next(self._module.parameters(), None) if self._module else None
        tensor = torch.from_numpy(images)
        return self._call(tensor if weight is None else tensor.to(weight.device, weight.dtype))

    def _call(self, images: Any) -> Any:
        with _evaluating(self._module), torch.no_grad():
            return self._function(images)


@contextmanager
def _evaluating(module: torch.nn.Module | None) -> Iterator[None]:
    """In training mode, batch normalisation would learn from the test images."""
    modes = [(part, part.training) for part in module.modules()] if module else []
    try:
        for part, _ in modes:
            part.training = False
        yield
    finally:
        for part, training in modes:
            part.training = training
