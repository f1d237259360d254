"""The reconstructed Oral-B-v2 simulation. Only the development task seeds, 20 to 22, may ever run here."""

import importlib
import json
import math
import os
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from prereg_gate import evaluate, load_protocol

ROOT = Path(__file__).parents[2]
RUNNER = ROOT / "runners/oral_b"
PROTOCOL = ROOT / "protocols/oral-b-v2-recovery.toml"
RECOVERY = tomllib.loads(PROTOCOL.read_text(encoding="utf-8"))
DEVELOPMENT = (20, 21, 22)
METRICS = {"lesion_gain" if check == "lesion" else check for check in RECOVERY["stages"]["r1"]["checks"]}


def gate_input(task=20, model=0, **factors):
    assert task in DEVELOPMENT
    return {
        "factors": {"task_seed": task, "model_seed": model, **factors},
        "seeds": {"performance": 460000 + task, "ladder": [470000 + 1000 * task + k for k in range(6)]},
        "parameters": {name: value for name, value in RECOVERY["parameters"].items() if name not in factors},
    }


@pytest.fixture(scope="module")
def code():
    """The runner's modules, whose plain names are taken back afterwards."""
    names = ("dynamics", "metrics", "run")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(RUNNER)
        patch.setenv("OMP_NUM_THREADS", "1")
        yield SimpleNamespace(**{name: importlib.import_module(name) for name in names})
    for name in names:
        del sys.modules[name]


@pytest.fixture(scope="module")
def records(code):
    return [code.run.simulate(gate_input(task)) for task in DEVELOPMENT]


@pytest.fixture(scope="module")
def world(code):
    """Every condition before and after training on task seed 20."""
    dynamics, seeds = code.dynamics, gate_input()["seeds"]
    rng = dynamics.stream(seeds["performance"])
    settings = dynamics.Settings(**RECOVERY["parameters"])
    network, naive = dynamics.Network.draw(rng), dynamics.Learners.naive(rng)
    trained, _, _ = code.run.train(network, naive, settings, rng, rng)
    return SimpleNamespace(seeds=seeds, settings=settings, network=network, naive=naive, trained=trained)


def test_the_process_writes_the_same_bytes_each_time(tmp_path, records):
    source = tmp_path / "input.json"
    source.write_text(json.dumps(gate_input()))
    outputs = [tmp_path / "first.json", tmp_path / "second.json"]
    for output in outputs:
        environment = os.environ | {"GATE_INPUT": str(source), "GATE_OUTPUT": str(output)}
        subprocess.run([sys.executable, RUNNER / "run.py"], env=environment, check=True)
    assert outputs[0].read_bytes() == outputs[1].read_bytes()
    assert json.loads(outputs[0].read_text()) == pytest.approx(records[0], abs=1e-9)


def test_all_18_metrics_are_finite(records):
    assert len(METRICS) == 18
    assert all(math.isfinite(record[name]) for record in records for name in METRICS)


def test_development_records_meet_the_first_stages_checks(tmp_path, records):
    draft = tmp_path / PROTOCOL.name
    text = PROTOCOL.read_text(encoding="utf-8").replace('used = { task_seed = "20..22" }', "")
    draft.write_text(text.replace('"23..25"', '"20..22"'), encoding="utf-8")
    rows = [{"task_seed": task, "model_seed": 0, **record} for task, record in zip(DEVELOPMENT, records, strict=True)]
    assert evaluate(load_protocol(draft), "r1", rows).verdict == "pass"


def test_the_model_seed_changes_both_training_and_the_ladder(code, records, world):
    assert code.run.simulate(gate_input(model=1))["role_cosine"] != records[0]["role_cosine"]
    intact = world.trained.only(code.dynamics.Condition.INTACT)
    first, second = (code.run.ladder(world.network, intact, world.settings, world.seeds["ladder"], m) for m in (0, 1))
    assert not np.array_equal(first[0].rewarded, second[0].rewarded)


def test_a_setting_may_be_a_factor(code, records):
    assert code.run.simulate(gate_input(forward_eta=0.1, gamma=0.8, critic_eta=0.03)) == records[0]


@pytest.mark.parametrize("task", DEVELOPMENT)
def test_at_scale_a_quarter_even_the_oracle_stays_cold(code, task):
    record = code.run.simulate(gate_input(task, velocity_reward_scale=0.25))
    assert record["role_cosine"] > 0.95
    assert max(record["final_success"], record["oracle_success"]) < 0.1
    assert record["ladder_success"] == 0
    assert record["outcome_accuracy"] is None


@pytest.mark.parametrize("stage", ["naive", "trained"])
def test_without_critic_and_outcome_the_update_is_exactly_four_times_as_large(code, world, stage):
    dynamics = code.dynamics
    learners = getattr(world, stage).without_critic().without_outcome()
    episodes = dynamics.play(world.network, learners, 0.8, 28, 16, dynamics.stream(world.seeds["performance"]))

    def drive(scale):
        settings = replace(world.settings, velocity_reward_scale=scale)
        teaching = dynamics.teach(learners, episodes, settings)
        return teaching.td_error, dynamics.actor_update(learners, episodes, teaching, settings)

    for full, quarter in zip(drive(1.0), drive(0.25), strict=True):
        assert quarter.any()
        assert np.array_equal(full, 4 * quarter)


def test_each_condition_changes_all_that_it_should_and_nothing_else(code, world):
    condition = code.dynamics.Condition

    def unchanged(part):
        before, after = getattr(world.naive, part), getattr(world.trained, part)
        return {each for each in condition if np.array_equal(before[each], after[each])}

    assert unchanged("actor") == {condition.PLASTICITY_LESION}
    assert unchanged("critic") == {condition.NO_CRITIC}
    assert unchanged("roles") == {condition.FIXED_ROLE, condition.ORACLE}
    assert np.array_equal(world.trained.roles[condition.ORACLE], code.dynamics.ROLES)


def test_an_episode_ends_once_and_the_outcome_lesion_removes_only_its_reward(code, world):
    dynamics = code.dynamics
    intact = world.trained.only(dynamics.Condition.INTACT)
    episodes = dynamics.play(world.network, intact, 1.7, 28, 64, dynamics.stream(world.seeds["ladder"][3]))
    assert 0 < episodes.success[0] < 1
    assert (episodes.terminal.sum(axis=1) == 1).all()
    whole, lesioned = (dynamics.teach(each, episodes, world.settings) for each in (intact, intact.without_outcome()))
    assert whole.td_error - lesioned.td_error == pytest.approx(episodes.rewarded * dynamics.TERMINAL_REWARD)
    assert not whole.td_error[~episodes.live].any()


def test_the_ladders_lesions_change_only_the_dendrites(code, world):
    learner = world.trained.only(code.dynamics.Condition.INTACT)
    intact, no_critic, no_outcome = code.run.ladder(world.network, learner, world.settings, world.seeds["ladder"], 0)
    assert len(intact.rewarded) == 6 * 128
    assert np.array_equal(intact.soma, no_critic.soma)
    assert np.array_equal(intact.soma, no_outcome.soma)
    assert no_critic.apical - intact.apical == pytest.approx(np.outer(intact.value, learner.roles))
    reward = code.dynamics.TERMINAL_REWARD * intact.rewarded
    assert intact.apical - no_outcome.apical == pytest.approx(np.outer(reward, learner.roles))


def test_decoding_is_held_out(code):
    """With 60 features and 200 rows, a decoder that was scored on its own rows would be far above chance."""
    rng = code.dynamics.stream(gate_input()["seeds"]["performance"])
    features, labels, odd = rng.standard_normal((200, 60)), rng.uniform(size=200) < 0.5, np.arange(200) % 2 == 1

    def accuracy(features):
        return code.metrics.balanced_accuracy(code.metrics.held_out_distance(features, labels, odd), labels)

    assert accuracy(features) == pytest.approx(0.5, abs=0.12)
    assert accuracy(features + labels[:, None]) > 0.9
