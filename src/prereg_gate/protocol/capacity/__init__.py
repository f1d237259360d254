"""Stress capacity: how much stress a system bears before its weakest channels fall below their thresholds.

A stage's `capacity` table compiles to ordinary nodes of the check language, so exclusion, selection, the bootstrap and
power need no code for it. `estimator` has the formulas, `operations` their rows in the table of operations, `build`
the compilation, `warnings` what a draft is warned of, and `tables` what a gate holds and discloses.
"""
