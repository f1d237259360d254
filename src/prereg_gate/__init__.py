"""Make a preregistration executable."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .api import Evaluation, evaluate, load_protocol
    from .errors import GateError
    from .study_view import Study

__all__ = ["Evaluation", "GateError", "Study", "evaluate", "load_protocol"]
__version__ = "0.2.0"


def __getattr__(name: str) -> object:
    """Imports on first use, so that `gate --help` does not wait for numpy."""
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = {"GateError": ".errors", "Study": ".study_view"}.get(name, ".api")
    return getattr(import_module(module, __name__), name)
