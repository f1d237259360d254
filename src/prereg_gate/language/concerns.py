"""What the records can show to be wrong with a bound or a test."""

from __future__ import annotations

from .context import Concern

MANY_UNITS = 30
"""With fewer, Student's t on true or false is invalid, and a bootstrap is disclosed."""
BOOTSTRAP_UNITS = 10
"""With fewer, a bootstrap is invalid."""
GROUP_UNITS = 5
"""The same for each group that a bootstrap draws within."""

NO_SPREAD = Concern("All units agree exactly in {}, so no uncertainty could be measured.")
FEW_UNITS = Concern("Under 30 units stand behind {}, so it claims more certainty than they can give.")
TOO_FEW_UNITS = Concern("{} has too few units left", invalidates=True)
TRUE_OR_FALSE = Concern(
    "{} has one true or false for each of under 30 units, for which Student's t is invalid: use a rate bound",
    invalidates=True,
)
NOT_CROSSED = Concern("{} needs each unit to have every level of the crossed replicate", invalidates=True)
EMPTIED = Concern("{} leaves some unit without a cell", invalidates=True)
DISCLOSED = {"no-spread": NO_SPREAD, "few-units": FEW_UNITS}
"""By the code under which a gate discloses each."""
