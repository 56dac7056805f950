"""A verdict per question, and the contract's pass limits, each in one sentence."""

from collections.abc import Mapping
from functools import partial

from glyphaudit.evaluation.comparison import Comparison
from glyphaudit.evaluation.inconclusive import attempt
from glyphaudit.evaluation.significance import MEMORIZATION_LEVEL, TESTS, identical_samples
from glyphaudit.records import wording
from glyphaudit.records.catalogue import CATALOGUE, DECIDING
from glyphaudit.records.contract import Contract
from glyphaudit.records.results import Figure, Question, Verdict


def decide(question: Question, figures: Mapping[str, Figure], comparison: Comparison) -> Verdict:
    """One rejection is `differs`. `consistent` takes every deciding test."""
    p_values: dict[str, float] = {}
    causes: list[str | None] = []
    for key in DECIDING[question]:
        if key not in figures:
            causes.append(f"The contract leaves out {key}.")
        elif figures[key].value is None:
            causes.append(figures[key].cause)
        else:
            p_value, cause = attempt(partial(TESTS[key][0], comparison))
            if p_value is None:
                causes.append(cause)
            else:
                p_values[key] = p_value
        if key in figures and (unsearched := figures[key].details.get("not_searched")):
            causes.append(f"Copies were not looked for in {unsearched}.")
    rejected = [key for key, p_value in p_values.items() if p_value <= TESTS[key][1]]
    if causes and question == "memorization" and "memorization.rate" in figures:
        return _without_detector(str(causes[0]), comparison)
    if causes and not rejected:
        return Verdict(outcome="inconclusive", reason=str(causes[0]), p_values=p_values)
    reason = "; ".join(_against_real(key, figures[key], p_values[key]) for key in rejected or p_values)
    return Verdict(outcome="differs" if rejected else "consistent", reason=f"{reason}.", p_values=p_values)


def _without_detector(cause: str, c: Comparison) -> Verdict:
    """Identical samples can show copying. Their absence cannot rule it out."""
    p_value, count = identical_samples(c), c.identical_in_words
    if p_value > MEMORIZATION_LEVEL:
        return Verdict(outcome="inconclusive", reason=cause if count in cause else f"{cause} {count}.")
    reason = f"{count}, far more than train's own duplicates explain ({wording.p_value(p_value)})."
    return Verdict(outcome="differs", reason=reason, p_values={"memorization.rate": p_value})


def comparable_value(figure: Figure) -> float | None:
    """The value at the size of `real`."""
    matched = wording.matched_value(figure)
    return figure.value if matched is None else matched


def broken_limits(contract: Contract, figures: Mapping[str, Figure]) -> list[str]:
    """A figure without a value cannot show that it keeps its limit."""
    broken = []
    for key, limit in contract.limits.items():
        value = figures[key].value
        if value is None:
            broken.append(f"{key} has a limit but no value. {figures[key].cause}")
        elif limit.min is not None and value < limit.min:
            broken.append(f"{key} is {value:.6g}, below the contract's minimum of {limit.min:.6g}.")
        elif limit.max is not None and value > limit.max:
            broken.append(f"{key} is {value:.6g}, above the contract's maximum of {limit.max:.6g}.")
    return broken


def _against_real(key: str, figure: Figure, p_value: float) -> str:
    def spell(value: float) -> str:
        return f"{wording.amount(value, key, figure)} {wording.unit(key)}".rstrip()

    size = f" with {figure.sizes['control']:,} images each" if wording.matched_value(figure) is not None else ""
    real = "" if figure.real is None else f" against {spell(figure.real)} for real images"
    if left_out := figure.details.get("duplicates_left_out"):
        real += f" other than the {left_out:,.0f} that equal a train image"
    return f"{CATALOGUE[key].label} is {spell(comparable_value(figure) or 0)}{real}{size} ({wording.p_value(p_value)})"
