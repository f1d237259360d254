"""Measures how often each bound and test passes falsely, and prints the table of docs/error-rates.md."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from calibration import CASES, UNCURED

SIMULATIONS = 20_000
BOOTSTRAP_DRAWS = 2_000


def main():
    print("| Rule | Simulated records | Units | False passes |\n|---|---|--:|--:|")
    for title, cases in (("Each method where it is meant to be used", CASES), ("What goes wrong", UNCURED)):
        print(f"| **{title}** | | | |")
        for case in cases:
            rate = case.rate(SIMULATIONS, BOOTSTRAP_DRAWS)
            print(f"| `{case.rule}` | {case.records.words} | {case.units} | {rate:.1%} |", flush=True)


if __name__ == "__main__":
    main()
