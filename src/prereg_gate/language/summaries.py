"""How each summary is computed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..stats import bounds, location, significance
from ..stats.ties import Floats, snapped
from .frame import Frame
from .nodes import Node
from .values import Value, sampled

MANY_UNITS = 30  # below this, a t bound on true or false is invalid, and a bootstrap is disclosed
BOOTSTRAP_UNITS = 10

Compute = Callable[[Node, Frame], Value]


def plain(statistic: Callable[[Floats, Floats], tuple[Floats, Floats]]) -> Compute:
    def compute(node: Node, frame: Frame) -> Value:
        sample = frame.sample(node)
        return Value.rounded(*statistic(sample.data, sample.scale))

    return compute


def _direction(node: Node) -> int:
    return -1 if node.op.endswith("lower") else 1


def _reading(node: Node) -> Node | None:
    """The one metric or truth value of which `node` is only a rescaling, as `1 - failed` is; or None."""
    if node.op == "metric" or node.kind == "truth":
        return node
    inner = [arg for arg in node.args if arg.axes]
    found = _reading(inner[0]) if len(inner) == 1 else None
    if found is None:
        return None
    if node.op == "pick":
        return replace(node, args=(found,), axes=tuple(a for a in found.axes if a.name != node.options["axis"]))
    pooled = any(len(axis) > 1 and axis not in node.axes for axis in inner[0].axes)
    return found if node.op in ("min", "max") or not pooled else None


def _moments(node: Node, frame: Frame, argument: int) -> tuple[Floats, Floats, Floats, int]:
    """The mean, its scale, the spread and n. The spread is unknown where Student's t would be invalid."""
    sample = frame.sample(node, argument)
    n = sample.data.shape[-1]
    mean, scale = location.mean(sample.data, sample.scale)
    spread = location.sd(sample.data, sample.scale)[0]
    if n < 2:
        frame.flag("too-few-units", node, np.ones(1, dtype=bool))
    if n < MANY_UNITS and not frame.drawn and (reading := _reading(node.args[argument])):
        values = sampled(frame.value(reading), reading.names, node.names).data
        binary = ((values == 0) | (values == 1)).all(-1)
        frame.flag("true-or-false", node, binary)
        spread = np.where(binary, np.nan, spread)
    elif n < MANY_UNITS:  # a paired difference of true-or-false values
        frame.flag("few-units", node, np.isin(sample.data, (-1, 0, 1)).all(-1) & (spread > 0))
    return mean, scale, spread, n


def t_bound(node: Node, frame: Frame) -> Value:
    mean, scale, spread, n = _moments(node, frame, 0)
    if len(node.args) == 1:
        error, df = spread / np.sqrt(n), np.asarray(n - 1.0)
        critical = frame.critical(n - 1, node.options["level"])
    else:
        other, other_scale, other_spread, _ = _moments(node, frame, 1)
        mean, scale = mean - other, np.maximum(scale, other_scale)
        error, df = bounds.welch(spread, np.asarray(n), other_spread, np.asarray(n))
        critical = bounds.t_critical(df, node.options["level"])
    frame.flag("no-spread", node, error == 0)
    frame.facts[node] = {"n": n, "estimate": mean, "standard_error": error, "df": df, "critical": critical}
    scale = np.maximum(scale, critical * error)
    return Value.rounded(snapped(mean + _direction(node) * critical * error, scale), scale)


def rate_bound(node: Node, frame: Frame) -> Value:
    sample = frame.sample(node).data
    hits, n = sample.sum(-1), np.asarray(sample.shape[-1])
    lower, level = bounds.RATE_LOWER[node.options["method"]], node.options["level"]
    frame.facts[node] = {"n": int(n), "estimate": hits / n}
    return Value.exact(lower(hits, n, level) if _direction(node) < 0 else 1 - lower(n - hits, n, level))


def boot_bound(node: Node, frame: Frame) -> Value:
    n = node.options["units"] if frame.units is None else frame.units.shape[-1]
    estimate = frame.value(node.args[0])
    frame.facts[node] = {"n": n, "estimate": estimate.data, "draws": frame.draws}
    if n < MANY_UNITS:
        frame.flag("few-units" if n >= BOOTSTRAP_UNITS else "too-few-units", node, np.ones(1, dtype=bool))
    if n < BOOTSTRAP_UNITS:
        return Value.exact(np.full_like(estimate.data, np.nan))
    draws, level = frame.resampled(node.args[0]), node.options["level"]
    frame.flag("no-spread", node, location.sd(draws.data, draws.scale)[0] == 0)
    share = level if _direction(node) > 0 else 1 - level
    rank = round(share * (frame.draws - 1))
    scale = np.take_along_axis(draws.scale, draws.data.argpartition(rank)[..., rank, None], -1)[..., 0]
    bound = snapped(np.quantile(draws.data, share, axis=-1), scale)
    return Value.rounded(np.where(estimate.unknown, np.nan, bound), scale)


def p_value(node: Node, frame: Frame) -> Value:
    sample = frame.sample(node)
    frame.facts[node] = {"n": sample.data.shape[-1], "estimate": location.mean(sample.data, sample.scale)[0]}
    p = significance.p_value(sample.data, sample.scale, node.options["test"], node.options["side"])
    if node.options["test"] == "t":
        spread = _moments(node, frame, 0)[2]
        frame.flag("no-spread", node, spread == 0)
        p = np.where(np.isnan(spread), np.nan, p)
    return Value.exact(p)


def adjusted(method: Callable[[Floats], Floats]) -> Compute:
    def compute(node: Node, frame: Frame) -> Value:
        value = frame.value(node.args[0])
        p = sampled(value, node.names, ()).data
        usable = ((p >= 0) & (p <= 1)).all(-1, keepdims=True)
        return Value.exact(np.where(usable, method(np.where(usable, p, 1.0)), np.nan).reshape(value.data.shape))

    return compute
