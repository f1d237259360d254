"""Graceful Extensibility, on records reconstructed from the study's published tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .replay import Replay, reference_file

if TYPE_CHECKING:
    from ..protocol.stage import Stage

NAME = "graceful-extensibility"
PATH = f"protocols/{NAME}.toml"
LABEL = "RECONSTRUCTED from the published family tables; these are not the original runs"
LIMITS = (
    "They are back-solved from the published ratios, so matching the published areas is no replication. "
    "Only the official tier's cells are published, to three digits. The strict tier repeats them here."
)
METRICS = ("completion", "satisfied", "unsafe", "c_rec", "beta", "lifecycle_valid")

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
# The burdens without stress. The ratios fix only the last; the other two scales are arbitrary.
CLEAN_BURDENS = {"unsafe": 0.02, "c_rec": 20.0, "beta": 0.0}
# A burden's threshold in the protocol, as a multiple of its clean value.
THRESHOLD_FACTOR = 1.25
# For each episode, the seeds whose paths are complete.
COMPLETE_SEEDS = {75: (0, 1), 78: (0, 1, 2), 98: (0, 1, 2), 239: (1, 2), 258: (1,), 290: (0, 2), 144: (2,)}
# The episode and the seed of the one path that the strict tier drops.
OFFICIAL_ONLY_PATH = (78, 1)


def replay_study(replay: Replay) -> None:
    """Judges the sweep, and tries to loosen a threshold afterwards."""
    # The copy says in its title and its rules that the records are not new.
    protocol = reference_file(PATH)
    protocol = protocol.replace(b'sweep"\n', b'sweep (reconstructed records)"\n', 1)
    protocol = protocol.replace(b"[stages.sweep]\n", b"[stages.sweep]\nretrospective = true\n")
    replay.begin("Graceful Extensibility", {PATH: protocol})

    explanation = "Ten episodes, three seeds and six stress levels. Its results are known, so it is retrospective."
    replay.step("Freeze the sweep", explanation)
    replay.freeze(NAME)

    replay.step("Hand in the records", f"They are {LABEL}.", LIMITS)
    stage = replay.workspace().protocol(NAME).stage("sweep")
    (replay.folder / "results").mkdir()
    (replay.folder / "results/sweep.csv").write_text(_reconstructed_csv(stage))
    replay.check("sweep")

    explanation = "The cure is a successor with a calibration stage, not an edit."
    replay.step("Try to loosen the degenerate threshold", explanation)
    frozen_channel = b'"beta", better = "lower", threshold = "1.25 * clean"'
    looser_channel = b'"beta", better = "lower", threshold = "2"'
    with replay.edited(PATH, frozen_channel, looser_channel), replay.expecting_refusal():
        replay.check("sweep")


def _reconstructed_csv(stage: Stage) -> str:
    """Makes records that give the published ratios. Each complete path carries the cells of its family."""
    capacity = stage.spec.capacity
    assert capacity is not None
    lines = [f"# {LABEL}", ",".join([*stage.plan.names, *METRICS])]
    for factors in stage.plan:
        episode = int(factors["episode"])
        seed = factors["seed"]
        metrics: list[object] = ["NA"] * len(METRICS)
        if seed in COMPLETE_SEEDS.get(episode, ()):
            family = next(name for name, episodes in capacity.families.items() if episode in list(episodes))
            stress_index = stage.plan.levels["stress"].index(factors["stress"])
            lifecycle_valid = (episode, seed) != OFFICIAL_ONLY_PATH
            metrics = [1, 1, *_burdens(family, stress_index, capacity.epsilon), lifecycle_valid]
        lines.append(",".join(map(str, [*factors.values(), *metrics])))
    return "\n".join(lines) + "\n"


def _burdens(family: str, stress_index: int, epsilon: float) -> list[float]:
    """Solves `ratio = (threshold + epsilon) / (burden + epsilon)`, of docs/capacity.md, for each burden."""
    # The family `spatial` has no published cell, so its one path stays clean.
    if stress_index == 0 or family not in RATIOS:
        return list(CLEAN_BURDENS.values())
    burdens = []
    for name, clean in CLEAN_BURDENS.items():
        ratio = RATIOS[family][name][stress_index - 1]
        burdens.append((THRESHOLD_FACTOR * clean + epsilon) / ratio - epsilon)
    return burdens
