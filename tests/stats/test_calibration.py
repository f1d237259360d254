"""Every bound and test passes falsely about as often as it says, and none can be added without showing so."""

import importlib
import pkgutil

import pytest
from calibration import CASES

from prereg_gate import language
from prereg_gate.language.details import Bound, Method
from prereg_gate.language.functions import FUNCTIONS
from prereg_gate.language.nodes import walk
from prereg_gate.stats import significance, two_samples


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.rule} on {case.units}")
def test_false_passes_are_as_rare_as_stated(case):
    simulations = 2_000
    slack = 2.5 * (0.05 * 0.95 / simulations) ** 0.5
    assert case.stage().rules.alphas == {"c": 0.05}
    assert case.least - slack <= case.rate(simulations, draws=300) <= case.most + slack


def every_method_and_test():
    """Yields the entries of every table of methods or tests, wherever in the language it is."""
    modules = [
        importlib.import_module(f"{language.__name__}.{module.name}")
        for module in pkgutil.iter_modules(language.__path__)
    ]
    for module in (*modules, significance, two_samples):
        for table in vars(module).values():
            if isinstance(table, dict):
                yield from (
                    entry for entry in table.values() if isinstance(entry, Method) or hasattr(entry, "least_tail")
                )


def test_every_bound_method_and_test_has_a_case():
    nodes = list(walk(case.stage().rules.checks["c"].node for case in CASES))
    rows = {row for row in FUNCTIONS.values() if row.is_inference or row.controls}
    assert rows <= {node.operation for node in nodes}
    details = [node.detail for node in nodes if node.operation.is_inference]
    measured = {detail.method if isinstance(detail, Bound) else detail.test for detail in details}
    assert measured == set(every_method_and_test())
