from .row_checks import refuse_other_candidate as refuse_other_candidate  # TRANSITIONAL: the whole module
