"""Simulates a training run. Its gain over the baseline is the method's true effect, plus noise that the seed fixes."""

import json
import os
import random
from pathlib import Path

TRUE_EFFECT = {"placebo": 0.0, "remedy": 0.08}
NOISE = 0.02


def gain(method: str, seed: int) -> float:
    """Returns the simulated gain in accuracy."""
    return TRUE_EFFECT[method] + random.Random(seed).uniform(-NOISE, NOISE)


if __name__ == "__main__":
    request = json.loads(Path(os.environ["GATE_INPUT"]).read_text())
    metrics = {"gain": gain(request["parameters"]["method"], request["factors"]["task_seed"])}
    Path(os.environ["GATE_OUTPUT"]).write_text(json.dumps(metrics))
