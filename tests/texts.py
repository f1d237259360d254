"""Pieces of protocols and simulated results, from which the cases of the verifier are put together."""

from builder import IMPORTED

SUCCESSOR = 'supersedes = { protocol = "a", reason = "A better design." }\n'
PERMITS = 'permits = ["b"]\n'
AFTER_PILOT = 'after = "pilot"\n'
SECOND_LOOK = "untouched = false\n"

# Evidence of `builder.RUN`, frozen as `a`.
LOCK = "gates/a/lock.json"
OPENING = "gates/a/pilot/opening.json"
RECORD = "gates/a/pilot/records/0000-seed=1.json"
GATE = "gates/a/pilot.json"


def imported(first, more=""):
    """A protocol of one imported stage, `pilot`, on three seeds from `first`."""
    return IMPORTED.replace("1..3", f"{first}..{first + 2}").replace("pilot.csv", f"{first}.csv") + more


def second_stage(first, more=""):
    """Another such stage, `confirm`."""
    return imported(first).partition("\n\n")[2].replace("pilot", "confirm") + more


def again(origin):
    """A protocol that judges the records of a stage on the seeds 1 and 2 again."""
    return IMPORTED.replace('records = "out/pilot.csv"', f'records_from = "{origin}"').replace("1..3", "1..2")


def move(start, to):
    """A stage's claim to a milestone."""
    return f"milestone = {{ from = {start}, to = {to} }}\n"


def results(first, accuracy=0.9):
    """The file that a stage on three seeds from `first` reads. An accuracy of 0.9 passes, and 0.5 fails."""
    rows = "".join(f"{seed},{accuracy + seed / 10000}\n" for seed in range(first, first + 3))
    return {f"out/{first}.csv": "seed,acc\n" + rows}


def runs(levels, more="", unit="seed", script="code/train.py"):
    """A protocol of one stage, `pilot`, that `gate` runs."""
    origin = f'run = ["python", "{script}", "{{{unit}}}"]'
    text = IMPORTED.replace('records = "out/pilot.csv"', origin).replace("1..3", levels)
    return text.replace("seed = ", f"{unit} = ").replace('"seed"', f'"{unit}"') + more


def five(first, more=""):
    """As `imported`, on five seeds: enough for values to be known again."""
    return imported(first, more).replace(f"..{first + 2}", f"..{first + 4}")


def values(first, shift=0.0, spread=0.01):
    """The file of such a stage. The values do not depend on the seeds."""
    rows = "".join(f"{first + index},{0.9 + shift + index * spread}\n" for index in range(5))
    return {f"out/{first}.csv": "seed,acc\n" + rows}
