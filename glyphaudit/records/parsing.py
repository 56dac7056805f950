"""Strict JSON: two readers of the same signed bytes must never see different values."""

import json
from typing import Any, NoReturn, TypeVar

from pydantic import BaseModel, ValidationError

from glyphaudit.records.findings import Invalid

M = TypeVar("M", bound=BaseModel)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    parsed = dict(pairs)
    if len(parsed) != len(pairs):
        raise ValueError("a key appears twice")
    return parsed


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_decoder = json.JSONDecoder(object_pairs_hook=_without_duplicates, parse_constant=_refuse_constant)


def parse_object(data: bytes) -> dict[str, Any]:
    try:
        parsed = _decoder.decode(data.decode())
    except (ValueError, RecursionError) as error:
        raise Invalid("malformed", f"not valid JSON ({error})") from None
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
    if parsed.get("format") != model.model_fields["format"].default:
        raise unsupported(parsed.get("format"))
    return validate(model, parsed)


def unsupported(what: object) -> Invalid:
    return Invalid("unsupported-format", f"this glyphaudit does not know {str(what)[:80]!r}; a newer release may")
