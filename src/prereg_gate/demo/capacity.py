"""Graceful Extensibility, on records reconstructed from the study's published tables."""

from __future__ import annotations

from collections.abc import Iterator

from ..protocol.stage import Stage
from ..report.verdict import verdict
from ..workflows.check import check
from .play import Play, reference

NAME = "graceful-extensibility"
LABEL = "RECONSTRUCTED from the published family tables; these are not the original runs"
CAVEAT = "Only the official tier's cells are published, to three digits. The strict tier repeats them here."

# The published ratios at stress 0.2 to 1.0. A published 2.000 is the cap, and is taken at its face.
RATIOS = {
    "placement": {
        "unsafe": (0.903, 0.800, 1.535, 1.310, 1.086),
        "c_rec": (0.727, 0.857, 0.771, 0.772, 1.321),
        "beta": (9.12e-7, 5.97e-7, 2.95e-6, 1.55e-6, 4.45e-6),
    },
    "mixed": {
        "unsafe": (2.000, 0.781, 1.895, 1.824, 2.000),
        "c_rec": (1.875, 2.000, 0.500, 1.024, 1.166),
        "beta": (8.69e-7, 1.93e-6, 3.28e-6, 3.36e-6, 1.37e-5),
    },
}
CLEAN = {"unsafe": 0.02, "c_rec": 20.0, "beta": 0.0}  # ratios fix only the last; the other two scales are arbitrary
COMPLETE = {
    75: (0, 1),
    78: (0, 1, 2),
    98: (0, 1, 2),
    239: (1, 2),
    258: (1,),
    290: (0, 2),
    144: (2,),
}  # seeds, by episode
OFFICIAL_ONLY = (78, 1)


def _rows(stage: Stage) -> Iterator[str]:
    """Each complete path carries its family's cell. Spatial has no published cell, so its one path stays clean."""
    capacity = stage.spec.capacity
    assert capacity is not None
    yield from (f"# {LABEL}", "episode,seed,stress,completion,satisfied,unsafe,c_rec,beta,lifecycle_valid")
    for run in stage.plan:
        episode, seed, step = int(run["episode"]), run["seed"], stage.plan.levels["stress"].index(run["stress"])
        family = next(name for name, episodes in capacity.families.items() if episode in list(episodes))
        burdens = [
            (1.25 * clean + capacity.epsilon) / RATIOS[family][name][step - 1] - capacity.epsilon
            if step and family in RATIOS
            else clean
            for name, clean in CLEAN.items()
        ]
        cells = [1, 1, *burdens, (episode, seed) != OFFICIAL_ONLY] if seed in COMPLETE.get(episode, ()) else ["NA"] * 6
        yield ",".join(map(str, [*run.values(), *cells]))


def perform(play: Play) -> None:
    path = f"protocols/{NAME}.toml"
    protocol = reference(path)[path].replace(b'sweep"\n', b'sweep (reconstructed records)"\n', 1)
    play.begin({path: protocol.replace(b"[stages.sweep]\n", b"[stages.sweep]\nretrospective = true\n")})
    play.say([f"Graceful Extensibility, in {play.folder}"])

    play.step(
        "Freeze the sweep",
        "Ten episodes, three seeds and six stress levels. Its results are known, so it is retrospective.",
    )
    play.freeze(NAME)

    play.step("Hand in the records", f"They are {LABEL}.", CAVEAT)
    (play.folder / "results").mkdir()
    (play.folder / "results/sweep.csv").write_text("\n".join(_rows(play.here.protocol(NAME).stage("sweep"))) + "\n")
    play.check("sweep", verdict)

    play.step(
        "Try to loosen the degenerate threshold", "The cure is a successor with a calibration stage, not an edit."
    )
    with play.tampering(path) as file:
        file.write_bytes(
            file.read_bytes().replace(
                b'"beta", better = "lower", threshold = "1.25 * clean"', b'"beta", better = "lower", threshold = "2"'
            )
        )
        play.refused("gate check sweep", lambda: check(play.here, "sweep"))
