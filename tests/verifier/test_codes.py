"""The manual's table of disclosures is the table in the code."""

import re

from builder import PROJECT

from prereg_gate.codes import CODES


def test_the_manual_names_every_disclosure_and_stars_those_that_block_a_demand():
    section = (PROJECT / "docs/guarantees.md").read_text().partition("\n## Disclosures\n")[2].partition("\n## ")[0]
    first_column = " ".join(re.findall(r"^\|([^|]*)\|", section, re.MULTILINE))
    documented = {name: bool(star) for name, star in re.findall(r"`([a-z-]+)`(\*?)", first_column)}
    assert documented == {name: code.blocks_demand for name, code in CODES.items() if not code.is_violation}
