"""A function is one row of the table, and a revision is one table of defaults."""

import numpy as np
import pytest
from rules import faults, judge, load, normal, rows_of, stage, text_of, value

from prereg_gate import evaluate
from prereg_gate.language import means, phrases, ranges, resampled, shapes
from prereg_gate.language.functions import FUNCTIONS
from prereg_gate.language.operation import Operation
from prereg_gate.language.revisions import REVISIONS
from prereg_gate.language.samples import summary
from prereg_gate.language.values import Value
from prereg_gate.protocol import lint
from prereg_gate.protocol.load import load as load_under
from prereg_gate.report.words import Words

CLUSTERED = {"seed": range(12), "rep": range(3)}


def cosine(x, _x_scale, y, _y_scale):
    result = (x * y).sum(-1) / np.sqrt((x * x).sum(-1) * (y * y).sum(-1))
    return result, np.ones_like(result)


@pytest.fixture
def with_cosine(monkeypatch):
    row = Operation(
        "cosine",
        summary(cosine),
        phrases.summary("cosine"),
        lambda node: ranges.Range(-1, 1),
        shapes.over_unit_means(least=2),
        arity=2,
        keywords=("by",),
    )
    monkeypatch.setitem(FUNCTIONS, row.name, row)


def test_a_new_row_is_evaluated_on_the_unit_means_that_an_exclusion_leaves(with_cosine):
    x = normal(12, 3)
    y = x + normal(12, 3, seed=1)
    keys = {"exclude": {"when": "seed == 4", "at_most": 1}, "reported": {"low": "boot_lower(cosine(x, y))"}}
    result = judge("cosine(x, y) > 0", x, CLUSTERED, {"y": y}, **keys)
    x_means = np.delete(x.mean(1), 4)
    y_means = np.delete(y.mean(1), 4)
    assert result.checks["c"].observed == pytest.approx(cosine(x_means, None, y_means, None)[0])
    assert result.reported["low"].observed == pytest.approx(value("boot_lower(cosine(x, y))", x_means, y=y_means))


def test_a_new_row_is_checked_linted_and_said(with_cosine):
    assert "takes 2 values" in faults(s=stage("cosine(x) > 0"))["stages.s.checks.c"]["message"]
    protocol = load(s=stage("cosine(x, y) > 1"))
    assert ["between -1 and 1" in fault.message for fault in lint.impossible(protocol)] == [True]
    rule = protocol.stage("s").rules.checks["c"]
    assert Words().sentence(rule.node) == "The cosine of `x` across `seed` and `y` across `seed` is above 1."
    assert rule.functions == {"cosine"}


@pytest.mark.parametrize(
    "rule, functions",
    [
        ("every(x > 0 and not x in [1])", {"every"}),
        ("lower(abs(x)) > 0", {"lower", "abs", "mean"}),
        ("boot_upper(spread) < 1", {"boot_upper", "sd", "mean"}),
    ],
)
def test_the_functions_that_a_rule_rests_on(rule, functions):
    protocol = load(s=stage(rule, CLUSTERED, derived={"spread": "sd(x)"}))
    assert protocol.stage("s").rules.checks["c"].functions == functions


DEFAULTS_BY_NAME = {
    "lower(x)": 'lower(x, method="t")',
    "upper(x, versus=2 * x)": 'upper(x, versus=2 * x, method="t")',
    "rate_lower(x > 0)": 'rate_lower(x > 0, method="clopper-pearson")',
    "boot_lower(mean(x))": 'boot_lower(mean(x), method="percentile")',
    'p_value(0 * seed, test="t", side="two")': 'p_value(0 * seed, test="t", side="two", if_all_zero="unknown")',
}


def values_under(revision, rules):
    """Returns what each rule comes to on the same simulated records, in a protocol of this revision."""
    factors = {"seed": range(30)}
    text = text_of(s=stage(factors=factors, reported={rule: rule for rule in rules}))
    protocol = load_under("p", text, lambda path: None, lambda other: None, revision=revision)
    result = evaluate(protocol, "s", rows_of(factors, x=normal(30)))
    return [result.reported[rule].observed for rule in rules]


def test_a_protocol_follows_its_revision_unless_a_rule_names_a_method(monkeypatch):
    def always_seven(node, context):
        return Value.exact(np.full_like(means.MEAN_METHODS["t"].compute(node, context).data, 7))

    def twice_the_percentile(node, context):
        return Value.exact(2 * resampled.BOOTSTRAP_METHODS["percentile"].compute(node, context).data)

    for methods in (means.MEAN_METHODS, means.VERSUS_METHODS):
        monkeypatch.setitem(methods, "seven", methods["t"]._replace(compute=always_seven))
    twice = resampled.BOOTSTRAP_METHODS["percentile"]._replace(compute=twice_the_percentile)
    monkeypatch.setitem(resampled.BOOTSTRAP_METHODS, "twice", twice)
    other = REVISIONS[1]._replace(
        mean_method="seven", rate_method="wilson", bootstrap_method="twice", if_all_zero="one"
    )

    first = values_under(REVISIONS[1], list(DEFAULTS_BY_NAME))
    (wilson,) = values_under(REVISIONS[1], ['rate_lower(x > 0, method="wilson")'])
    assert first[4] is None and wilson != first[2]
    assert values_under(other, list(DEFAULTS_BY_NAME)) == [7, 7, wilson, 2 * first[3], 1]
    for revision in (REVISIONS[1], other):
        assert values_under(revision, list(DEFAULTS_BY_NAME.values())) == first


def test_a_method_that_does_not_exist_is_refused():
    assert (
        '"percentile"'
        in faults(s=stage('boot_lower(mean(x), method="t") > 0', CLUSTERED))["stages.s.checks.c"]["message"]
    )
