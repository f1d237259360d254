"""When two names stand for the same column of a table."""


def fold_column_name(name: str) -> str:
    """Returns the name without its letter case, spacing and underscores: " Val_ACC" gives "val acc".

    The readers find a column by this, and admission compares metrics by it. If the two ever differed, a protocol could
    exclude on its own outcome under a second spelling.
    """
    return " ".join(name.replace("_", " ").split()).casefold()
