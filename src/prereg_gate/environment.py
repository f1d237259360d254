"""The environment that runs inherit: the caller's, from before `gate` changed any of it for itself."""

import os

CALLER_ENVIRONMENT = dict(os.environ)

KEY_VARIABLE = "GATE_WITNESS_KEY"
PASSPHRASE_VARIABLE = "GATE_WITNESS_PASSPHRASE"
WITNESS_SECRETS: dict[str, str] = {}
"""What those two variables held. One that was not set is empty."""


def withhold_secrets() -> None:
    """Takes a witness's secrets out of the environment, so that neither a run nor git inherits them."""
    for name in (KEY_VARIABLE, PASSPHRASE_VARIABLE):
        WITNESS_SECRETS[name] = CALLER_ENVIRONMENT.pop(name, "")
        os.environ.pop(name, None)


def cores() -> int:
    """Counts the cores that this process may use. In a scheduler's job, those are fewer than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
