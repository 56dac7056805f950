"""Strict JSON: two readers of the same signed bytes must never see different values."""

from typing import Any, TypeVar, get_args

import jiter
from pydantic import BaseModel, ValidationError

from glyphaudit.records.findings import Invalid

M = TypeVar("M", bound=BaseModel)


def parse_object(data: bytes) -> dict[str, Any]:
    try:
        parsed = jiter.from_json(data, allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys")
    except ValueError as error:
        raise Invalid("malformed", f"not valid JSON ({str(error)[:200]})") from None
    if not isinstance(parsed, dict):
        raise Invalid("malformed", "not a JSON object")
    return parsed


def validate(model: type[M], value: object) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise Invalid("malformed", f"does not fit the format ({first_problem(error)})") from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"


def parse_document(model: type[M], data: bytes) -> M:
    """Parse a document that names its own `format`."""
    parsed = parse_object(data)
    if parsed.get("format") not in get_args(model.model_fields["format"].annotation):
        raise unsupported(parsed.get("format"))
    return validate(model, parsed)


def unsupported(what: object) -> Invalid:
    return Invalid("unsupported-format", f"this glyphaudit does not know {str(what)[:80]!r}; a newer release may")
