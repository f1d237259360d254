"""Turns the bytes of result files into one array for each metric, in three steps.

1. Read. `formats` turns each `File` into `FileRows`, and those of one source make a `Sheet`.
2. Reshape. `spreading`, `lookups`, `filtering` and `taking` each turn a sheet into a sheet, whatever the format was.
   `reading` runs them in that order.
3. Place. `placing` finds each row's cell of the stage's layout, and `row_checks` refuses rows that must not be there.
   `stage_arrays` then makes the arrays, with `cells` to say what each cell means.

A row leaves only by `Sheet.only`, which counts it under a reason. `importing` has the entry points.
"""
