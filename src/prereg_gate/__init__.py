"""Make a preregistration executable."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .api import Evaluation, evaluate, load_protocol
    from .errors import GateError

__all__ = ["Evaluation", "GateError", "evaluate", "load_protocol"]
__version__ = "0.2.0"


def __getattr__(name: str) -> object:
    """Imports on first use, so that `gate --help` does not wait for numpy."""
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".errors" if name == "GateError" else ".api", __name__), name)
