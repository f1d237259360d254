"""Turns the bytes of result files into one array for each metric.

1. A reader (`documents`, `delimited`, `parquet`) turns one file into a `Sheet` of rows.
2. `reading` gathers the sheets of one source, applies `where`, and finds each row's levels.
3. `importing` places the rows in the stage's layout, and `row_checks` refuses those that must not be there.
4. `stage_arrays` makes the arrays, with `cells` to say what each cell means.
"""
