"""Scales, and the few SVG shapes that the plots need.

Only numbers and escaped captions go into a drawing. Its colours are CSS variables, so it follows the page's light or
dark theme.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import Literal

Colour = Literal["ink", "dim", "line", "accent", "bad", "bad-wash"]
Point = tuple[float, float]

# Within these, a scale's width neither overflows nor rounds to zero.
_LARGEST = 1e300
_SMALLEST = 1e-300
_LONG_LABEL = 7
"""From this many digits, only every second tick has room."""


def _clipped(value: float, low: float, high: float) -> float:
    return max(low, min(value, high))


class Scale:
    """Maps values to the places from `start` to `end`. `padding` is the share of their range left free at each end."""

    def __init__(self, values: Sequence[float], start: float, end: float, padding: float = 0.07) -> None:
        low = _clipped(min(values), -_LARGEST, _LARGEST)
        high = _clipped(max(values), -_LARGEST, _LARGEST)
        if high > low:
            room = max((high - low) * padding, abs(high) * 1e-12)
        elif high != 0:
            room = abs(high) * 0.1
        else:
            room = 1.0
        room = max(room, _SMALLEST)
        self.low = low - room
        self.high = high + room
        self.start = start
        self.end = end

    def place(self, value: float) -> float:
        """Returns where a value lies on the canvas."""
        share = (_clipped(value, self.low, self.high) - self.low) / (self.high - self.low)
        return self.start + share * (self.end - self.start)

    def ticks(self, most: int) -> list[tuple[float, str]]:
        """Returns the place and the label of round values, which divide the scale into `most` steps at most."""
        shortest_step = (self.high - self.low) / most
        exponent = math.floor(math.log10(shortest_step))
        round_steps = (factor * 10.0**exponent for factor in (1, 2, 5, 10, 20))
        step = next(step for step in round_steps if step >= shortest_step)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)

        # A label needs every digit from its first down to that of the step.
        first_digit = math.floor(math.log10(max(abs(self.low), abs(self.high))))
        digits = max(4, first_digit - exponent + 1)
        if digits >= _LONG_LABEL:
            multiples = multiples[::2]
        return [(self.place(multiple * step), f"{multiple * step:.{digits}g}") for multiple in multiples]


def _path(points: Iterable[Point]) -> str:
    return "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points)


class Canvas:
    """An SVG drawing. As in SVG, y grows downward."""

    def __init__(self, width: int, height: int) -> None:
        self.width = width
        self.height = height
        self.elements: list[str] = []

    def svg(self) -> str:
        """Returns the drawing as an element for an HTML page."""
        return f'<svg viewBox="0 0 {self.width} {self.height}">{"".join(self.elements)}</svg>'

    def line(self, points: Sequence[Point], colour: Colour, width: float = 1, dashed: bool = False) -> None:
        """Joins the points."""
        dashes = ";stroke-dasharray:5 3" if dashed else ""
        style = f"fill:none;stroke:var(--{colour});stroke-width:{width}{dashes}"
        self.elements.append(f'<path d="{_path(points)}" style="{style}"/>')

    def box(self, corner: Point, opposite: Point, colour: Colour) -> None:
        """Fills a rectangle."""
        self._polygon([corner, (opposite[0], corner[1]), opposite, (corner[0], opposite[1])], colour)

    def diamond(self, centre: Point, radius: float, colour: Colour) -> None:
        """Marks a point with a diamond."""
        x, y = centre
        self._polygon([(x - radius, y), (x, y - radius), (x + radius, y), (x, y + radius)], colour)

    def dots(self, centres: Iterable[Point], radius: float, colour: Colour, opacity: float = 1) -> None:
        """Marks each point with a dot."""
        circles = "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}"/>' for x, y in centres)
        self.elements.append(f'<g style="fill:var(--{colour});fill-opacity:{opacity}">{circles}</g>')

    def x_axis(self, scale: Scale, y: float, most_steps: int) -> None:
        """Draws a level line with labelled ticks under it."""
        self.line([(scale.start, y), (scale.end, y)], "line")
        for x, label in scale.ticks(most_steps):
            self.line([(x, y), (x, y + 3)], "dim", 0.6)
            self._label((x, y + 13), label, "middle")

    def y_grid(self, scale: Scale, across: Scale, most_steps: int) -> None:
        """Draws a faint line at each tick of an upright scale, with its label on the left."""
        for y, label in scale.ticks(most_steps):
            self.line([(across.start, y), (across.end, y)], "line", 0.5)
            self._label((across.start - 5, y + 3.5), label, "end")

    def caption(self, place: Point, text: str) -> None:
        """Writes a line of text, from its left end."""
        self._label(place, escape(text), "start")

    def _polygon(self, corners: Sequence[Point], colour: Colour) -> None:
        self.elements.append(f'<path d="{_path(corners)}Z" style="fill:var(--{colour})"/>')

    def _label(self, place: Point, tick_label: str, anchor: str) -> None:
        x, y = place
        style = f"fill:var(--dim);font-size:10px;text-anchor:{anchor}"
        self.elements.append(f'<text x="{x:.1f}" y="{y:.1f}" style="{style}">{tick_label}</text>')
