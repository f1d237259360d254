"""TRANSITIONAL: the old names of `contents.Contents` and `full_report.full_report`."""

from .contents import Contents as Dossier  # TRANSITIONAL
from .full_report import full_report as report  # TRANSITIONAL

__all__ = ["Dossier", "report"]
