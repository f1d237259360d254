"""The check language: parse a rule, check its axes, evaluate it.

`compiler` turns a rule's text into a tree of `nodes`, and `context` evaluates the tree on arrays. Each node points to
an `operation`, which is a row that says all there is to know about it. The rows are in `functions` and `operators`.
"""
