"""The contract: what will be measured, and how, fixed before training."""

from typing import Annotated, Literal

from pydantic import Field

from glyphaudit.records.base import Model, Number

Positive = Annotated[int, Field(gt=0)]


class Transform(Model):
    """Applied to the real images, in this order, and never to the samples."""

    channels: Literal[1, 3] | None = None
    resize: Positive | tuple[Positive, Positive] | None = None  # the shorter side, or height and width
    crop: tuple[Positive, Positive] | None = None  # height and width, about the centre


class Limit(Model):
    min: Number | None = None
    max: Number | None = None


class Contract(Model):
    figures: list[str] | None = None  # keys; None is every figure that the inputs allow
    seed: str = "20261020"  # of the engine's resampling
    transform: Transform = Transform()
    networks: dict[Literal["dinov2", "inception"], str] = {}  # a hub name, folder or file; "" is the standard one
    samples: Positive | None = None  # how many each sample set must hold
    seeds: list[str] | None = None  # the generation seeds that may be evaluated
    models: Positive = 1  # in one access to test
    overlap_tolerance: Annotated[float, Field(ge=0, le=0.05)] = 0.01  # as a share of the smaller split
    limits: dict[str, Limit] = {}  # by figure key, for `evaluate --check`
    planted_faults: bool = True
    selection_rule: str | None = None
    compute_budget: str | None = None
    label_budget: str | None = None
