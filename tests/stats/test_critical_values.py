"""The check of a stored critical value, which has to do without scipy, against scipy."""

import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from prereg_gate.stats.bounds import is_t_critical, t_critical

DEGREES = [*range(1, 40), 99, 500, 999, 1_000, 1_001, 5_000, 10**6, 10**9]
LEVELS = [0.501, 0.6, 0.8, 0.9, 0.95, 0.958, 0.96, 0.975, 0.99, 0.9995, 1 - 1e-6, 1 - 1e-10, 1 - 1e-15]


def assert_only_this_is_critical(value, df, level):
    for factor, accepted in ((1, True), (1 - 5e-8, True), (1 + 5e-8, True), (1 - 2e-7, False), (1 + 2e-7, False)):
        assert is_t_critical(value * factor, df, level) is accepted, (df, level, factor)


@pytest.mark.parametrize("level", LEVELS)
def test_the_true_value_is_accepted_and_its_neighbours_are_not(level):
    for df in DEGREES:
        assert_only_this_is_critical(float(t_critical(df, level)), df, level)


def test_random_degrees_and_levels():
    rng = np.random.default_rng(0)
    degrees = (10 ** rng.uniform(0, 4, 500)).astype(int)
    levels = 1 - 0.49 * 10 ** rng.uniform(-4, 0, 500)
    for value, df, level in zip(stats.t.ppf(levels, degrees), degrees, levels, strict=True):
        assert_only_this_is_critical(float(value), int(df), float(level))


def test_a_level_next_to_one_half():
    level = 0.5 + 1e-12
    for df in (1, 7, 1_000, 10**9):
        assert_only_this_is_critical((level - 0.5) / float(stats.t.pdf(0, df)), df, level)


def test_nonsense_is_refused_without_an_error():
    for value in (0.0, -2.0, 1e-320, 1e-99, 1e99, 1e308, math.inf, math.nan):
        for df in (-1, 0, 1, 5, 1_000, 10**9, 10**99, 10**400):
            for level in (-1.0, 0.5, 0.95, 1.0, 7.0, math.nan):
                assert not is_t_critical(value, df, level)


def test_it_needs_no_scipy():
    script = (
        "import sys; from prereg_gate.stats.bounds import is_t_critical as check; "
        "print(check(2.015048373, 5, 0.95), check(1.644853628, 10**9, 0.95), 'scipy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True True False\n"
