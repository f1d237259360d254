"""How the Python API's results show. The renderers are imported only when one is shown."""

from typing import cast

from ..engine.result import Result


class ShownAsTable:
    """Makes a result show as a table in a terminal and in a notebook."""

    def __str__(self) -> str:
        from .terminal import terminal
        from .verdict import verdict

        return terminal(verdict(cast(Result, self)))

    def _repr_html_(self) -> str:
        from .notebook import as_html

        return as_html(cast(Result, self))
