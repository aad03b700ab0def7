"""Charts as elements of a page. Text only ever becomes an element's text, which is escaped."""

import math
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

import numpy as np

Points = Sequence[tuple[float, float]]

WIDTH, HEIGHT = 480, 280
LEFT, RIGHT, TOP, BOTTOM = 62, 466, 10, 238
MOST_POINTS = 600  # A job of months has far more passes than a chart has pixels.
MOST_DOTS = 60


def tag(name: str, /, *children: Element | str, **attributes: object) -> Element:
    """`children` are a text, or elements. A trailing `_` frees an attribute such as `class`."""
    element = Element(
        name, {k.rstrip("_").replace("_", "-"): str(x) for k, x in attributes.items()}
    )
    element.text = "".join(x for x in children if isinstance(x, str))
    element.extend(x for x in children if isinstance(x, Element))
    return element


def line_chart(
    series: Mapping[str, Points], across: str, up: str, *, diagonal: bool = False
) -> Element:
    """With a `diagonal`, both axes run from 0 to the same end."""
    drawn = {name: _thinned(points) for name, points in series.items() if points}
    if not drawn:
        return tag("p", "Nothing was measured.", class_="note")
    xs, ys = zip(*(point for points in drawn.values() for point in points), strict=True)
    x_ticks = _ticks([0, *xs, *ys] if diagonal else xs, whole=not diagonal)
    y_ticks = x_ticks if diagonal else _ticks(ys, whole=all(y == int(y) for y in ys))

    def place(x: float, y: float) -> tuple[float, float]:
        right = np.interp(x, (x_ticks[0], x_ticks[-1]), (LEFT, RIGHT))
        return round(right, 1), round(np.interp(y, (y_ticks[0], y_ticks[-1]), (BOTTOM, TOP)), 1)

    parts = [tag("text", across, x=(LEFT + RIGHT) / 2, y=HEIGHT - 6, text_anchor="middle")]
    turned = f"translate(11 {(TOP + BOTTOM) / 2}) rotate(-90)"
    parts.append(tag("text", up, transform=turned, text_anchor="middle"))
    for tick in x_ticks:
        parts.append(
            tag("text", _short(tick), x=place(tick, 0)[0], y=BOTTOM + 16, text_anchor="middle")
        )
    for tick in y_ticks:
        y = place(0, tick)[1]
        parts.append(tag("line", x1=LEFT, x2=RIGHT, y1=y, y2=y))
        parts.append(tag("text", _short(tick), x=LEFT - 6, y=y + 4, text_anchor="end"))
    if diagonal:
        parts.append(tag("line", x1=LEFT, y1=BOTTOM, x2=RIGHT, y2=TOP, class_="diagonal"))
    for number, points in enumerate(drawn.values()):
        path = " ".join("{},{}".format(*place(*point)) for point in points)
        dots = [
            tag(
                "circle",
                tag("title", f"{x:.6g}, {y:.6g}"),
                cx=place(x, y)[0],
                cy=place(x, y)[1],
                r=2.5,
            )
            for x, y in (points if len(points) <= MOST_DOTS else ())
        ]
        parts.append(tag("g", tag("polyline", points=path), *dots, class_=f"series-{number}"))
    chart = tag(
        "svg", *parts, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=f"{up} by {across}"
    )
    keys = (tag("span", name, class_=f"key series-{n}") for n, name in enumerate(drawn) if name)
    return tag("div", chart, tag("p", *keys))


def bar_table(header: Sequence[str], rows: Sequence[tuple[Sequence[str], float]]) -> Element:
    """Each row's cells, and then a bar as long as its number."""
    most = max([0.0, *(length for _, length in rows)]) or 1
    lines = [tag("tr", *(tag("th", name) for name in header), tag("th"))]
    for cells, length in rows:
        bar = tag("div", class_="bar", style=f"width:{max(length, 0) / most:.1%}")
        lines.append(tag("tr", *(tag("td", cell) for cell in cells), tag("td", bar)))
    return tag("table", *lines)


def _thinned(points: Points) -> Points:
    if len(points) <= MOST_POINTS:
        return points
    return [tuple(part.mean(0)) for part in np.array_split(np.array(points), MOST_POINTS)]


def _ticks(values: Sequence[float], *, whole: bool) -> list[float]:
    """Some five round numbers that span the values."""
    low, high = min(values), max(values)
    span = high - low or abs(high) / 10 or 1
    power = 10.0 ** math.floor(math.log10(span / 5))
    step = max(next(power * x for x in (1, 2, 5, 10, 20) if power * x >= span / 5), whole)
    first, last = math.floor(low / step), math.ceil(high / step - 1e-9)
    return [step * x for x in range(first - (first == last), last + 1 + (first == last))]


def _short(value: float) -> str:
    for size, letter in (1e9, "G"), (1e6, "M"), (1e4, "k"):
        if abs(value) >= size:
            return f"{value / (1e3 if letter == 'k' else size):.6g}{letter}"
    return f"{value:.6g}"
