"""From matplotlib's SVG to the page's: only paths and labels, styled by the page's CSS.

So charts follow the colour scheme, and nothing in them depends on matplotlib's version, settings or fonts.
An artist's `gid` becomes its CSS class.
"""

import io
import re
from collections.abc import Iterator
from xml.etree import ElementTree

from markupsafe import Markup, escape
from matplotlib.figure import Figure

CLASS_PREFIX = "as "
SETTINGS = {"svg.fonttype": "none", "path.simplify": False, "text.parse_math": False}
_SVG = "{http://www.w3.org/2000/svg}"


def inline(figure: Figure, description: str) -> Markup:
    drawn = io.BytesIO()
    figure.savefig(drawn, format="svg", transparent=True)
    width, height = (round(side * 72) for side in figure.get_size_inches())
    marks = "".join(_marks(ElementTree.fromstring(drawn.getvalue()), ""))
    return Markup(f'<svg role="img" aria-label="{escape(description)}" viewBox="0 0 {width} {height}">{marks}</svg>')


def _marks(group: ElementTree.Element, style: str) -> Iterator[str]:
    if (name := group.get("id", "")).startswith(CLASS_PREFIX):
        style = name.removeprefix(CLASS_PREFIX)
    # A marker becomes a line of no length, which a round cap shows as a dot.
    if dots := "".join(_rounded(f"M{use.get('x')} {use.get('y')}h0") for use in group.findall(f"{_SVG}use")):
        yield f'<path class="{style}" d="{dots}"/>'
    for child in group:
        if child.tag == f"{_SVG}g":
            yield from _marks(child, style)
        elif child.tag == f"{_SVG}path" and style:
            yield f'<path class="{style}" d="{_rounded(child.get("d", ""))}"/>'
        elif child.tag == f"{_SVG}text" and style:
            x, y = (_rounded(child.get(axis, "0")) for axis in "xy")
            yield f'<text class="{style}" x="{x}" y="{y}">{escape(child.text or "")}</text>'


def _rounded(path: str) -> str:
    compact = re.sub(r"\s*([A-Za-z])\s*", r"\1", path.strip())
    return re.sub(r"-?[\d.]+", lambda found: f"{round(float(found[0]), 1) + 0:g}", compact)
