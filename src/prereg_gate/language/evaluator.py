"""TRANSITIONAL: `Evaluator` is `context.EvalContext`."""

from .context import EvalContext

Evaluator = EvalContext  # TRANSITIONAL
