"""The three kinds of plot: the numbers that each holds, and how it is drawn."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from .canvas import Canvas, Point, Scale

MOST_DOTS = 60
_HISTOGRAM_BINS = 40
_STRIP_HEIGHT = 49
_GROUP_HEIGHT = 34


class GroupRow(NamedTuple):
    """One independent sample, which is drawn on the same scale as the others."""

    caption: str
    mean: float | None
    unit_means: Sequence[float]


class Strip(NamedTuple):
    """A check's comparison, on one scale."""

    passed: bool
    observed: float
    operator: str
    threshold: float
    estimate: float | None
    """Given where the observed value is a bound on it."""
    unit_means: Sequence[float]
    groups: Sequence[GroupRow] = ()
    """They are drawn under the comparison, on a scale of their own."""


class Margins(NamedTuple):
    """A family's margins at each stress level, lowest level first. None is unknown."""

    stress: Sequence[float]
    soft: Sequence[float | None]
    hard: Sequence[float | None]
    first_cliff: float | None


class Ratio(NamedTuple):
    """A channel's ratio to its threshold, on a scale that it shares with the others of its table."""

    value: float
    largest: float


def svg(subject: Strip | Margins | Ratio) -> str:
    """Draws a plot as inline SVG. The same numbers always give the same text."""
    match subject:
        case Strip():
            return _strip(subject).svg()
        case Margins():
            return _margins(subject).svg()
        case Ratio():
            return _ratio(subject).svg()


def _strip(strip: Strip) -> Canvas:
    canvas = Canvas(288, _STRIP_HEIGHT + (len(strip.groups) * _GROUP_HEIGHT + 18 if strip.groups else 0))
    axis_y = 33
    values = [strip.observed, strip.threshold, *strip.unit_means]
    if strip.estimate is not None:
        values.append(strip.estimate)
    scale = Scale(values, 12, 276)

    threshold_x = scale.place(strip.threshold)
    if strip.operator in (">", ">="):
        canvas.box((scale.start, 0), (threshold_x, axis_y), "bad-wash")
    elif strip.operator in ("<", "<="):
        canvas.box((threshold_x, 0), (scale.end, axis_y), "bad-wash")
    canvas.x_axis(scale, axis_y, most_steps=5)
    canvas.line([(threshold_x, 0), (threshold_x, axis_y)], "bad", 1.5)

    _units(canvas, scale, strip.unit_means, top=0)

    y = 25 if strip.unit_means else 17
    observed = (scale.place(strip.observed), y)
    if strip.estimate is not None:
        x = scale.place(strip.estimate)
        canvas.line([observed, (x, y), (x, y - 3.5), (x, y + 3.5)], "ink", 1.5)
    canvas.diamond(observed, 5.3, "ink" if strip.passed else "bad")
    if strip.groups:
        _groups(canvas, strip.groups)
    return canvas


def _units(canvas: Canvas, scale: Scale, unit_means: Sequence[float], top: float) -> None:
    """Draws a dot for each unit, or a histogram of many."""
    xs = sorted(map(scale.place, unit_means))
    if len(xs) > MOST_DOTS:
        canvas.line(_histogram(xs, base_y=top + 18, height=16), "accent", 1.2)
    elif xs:
        # Three heights keep equal values apart.
        centres = [(x, top + 13 - 3.5 * (index % 3)) for index, x in enumerate(xs)]
        canvas.dots(centres, 3, "accent", opacity=0.7)


def _groups(canvas: Canvas, groups: Sequence[GroupRow]) -> None:
    """Draws each group's units, with a bar at their mean."""
    values = [group.mean for group in groups if group.mean is not None]
    for group in groups:
        values.extend(group.unit_means)
    scale = Scale(values or [0.0], 12, 276)
    top = _STRIP_HEIGHT
    for group in groups:
        canvas.caption((scale.start, top + 12), group.caption)
        _units(canvas, scale, group.unit_means, top + 14)
        if group.mean is not None:
            x = scale.place(group.mean)
            canvas.line([(x, top + 15), (x, top + 32)], "ink", 1.5)
        top += _GROUP_HEIGHT
    canvas.x_axis(scale, top + 2, most_steps=5)


def _histogram(sorted_xs: Sequence[float], base_y: float, height: float) -> list[Point]:
    """Returns the outline of a histogram whose tallest bar is `height` high."""
    left = sorted_xs[0]
    bin_width = max(sorted_xs[-1] - left, 1) / _HISTOGRAM_BINS
    counts = Counter(min(int((x - left) / bin_width), _HISTOGRAM_BINS - 1) for x in sorted_xs)
    tallest = max(counts.values())
    outline = [(left, base_y)]
    for index in range(_HISTOGRAM_BINS):
        top = base_y - height * counts[index] / tallest
        outline.append((left + index * bin_width, top))
        outline.append((left + (index + 1) * bin_width, top))
    outline.append((left + _HISTOGRAM_BINS * bin_width, base_y))
    return outline


def _margins(margins: Margins) -> Canvas:
    canvas = Canvas(380, 190)
    known_margins = [margin for margin in (*margins.soft, *margins.hard) if margin is not None]
    x_scale = Scale(margins.stress, 40, 372, padding=0.04)
    y_scale = Scale([0.0, *known_margins], 172, 4)

    zero_y = y_scale.place(0)
    canvas.box((x_scale.start, zero_y), (x_scale.end, y_scale.start), "bad-wash")
    canvas.y_grid(y_scale, x_scale, most_steps=5)
    canvas.x_axis(x_scale, y_scale.start, most_steps=6)
    canvas.line([(x_scale.start, zero_y), (x_scale.end, zero_y)], "bad", 1.2)

    for stretch in _known_stretches(margins.stress, margins.hard, x_scale, y_scale):
        canvas.line(stretch, "dim", 1.4, dashed=True)
    for stretch in _known_stretches(margins.stress, margins.soft, x_scale, y_scale):
        canvas.line(stretch, "accent", 2)
        if len(margins.stress) <= MOST_DOTS:
            canvas.dots(stretch, 2.3, "accent")
    for stress, margin in zip(margins.stress, margins.soft, strict=True):
        if stress == margins.first_cliff and margin is not None:
            canvas.diamond((x_scale.place(stress), y_scale.place(margin)), 6, "bad")
    return canvas


def _known_stretches(
    xs: Sequence[float], ys: Sequence[float | None], x_scale: Scale, y_scale: Scale
) -> Iterator[list[Point]]:
    """Yields the parts of a curve between its unknown values, so that no line is drawn across a gap."""
    for _, pairs in groupby(zip(xs, ys, strict=True), key=lambda pair: pair[1] is None):
        stretch = [(x_scale.place(x), y_scale.place(y)) for x, y in pairs if y is not None]
        if stretch:
            yield stretch


def _ratio(ratio: Ratio) -> Canvas:
    canvas = Canvas(200, 18)
    scale = Scale([0, max(ratio.largest, 1.0)], 0, 200, padding=0.01)
    left = scale.place(0)
    # Even a ratio near 0 gets a bar that can be seen.
    right = max(scale.place(ratio.value), left + 1.5)
    canvas.box((left, 4), (right, 14), "bad" if ratio.value < 1 else "accent")
    canvas.line([(scale.place(1), 0), (scale.place(1), 18)], "ink")
    return canvas
