"""Drafts with drawn factors, and the seeds of a whole pool."""

import itertools

import pytest
from memory import DRAWN, WITNESS

from prereg_gate.errors import ProtocolError
from prereg_gate.language.nodes import RuleError
from prereg_gate.protocol.load import load
from prereg_gate.protocol.pool_seeds import PoolSeeds
from prereg_gate.repo.drafts import Drafts


def draft(text):
    return Drafts({"ids.txt": b"ann\nbo\ncy\ndi\n"}.get).load("a", text.encode())


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (WITNESS, "", "names none"),
        (WITNESS, 'witness = "ssh-rsa AAAA"\n', "not one public key"),
        (WITNESS, 'witness = "-----BEGIN OPENSSH PRIVATE KEY----- secret"\n', "a private key"),
        ("draw = 3", "draw = 0", "greater than or equal to 1"),
        ("draw = 3", 'draw = 3, form = "1..9"', "`from`"),
        ("draw = 3", 'draw = 3, from = "1..2"', "cannot be drawn from 2"),
        ("draw = 3", 'draw = 3, from = "0..99999999999"', "10 million levels"),
        ("draw = 3", 'draw = 3, from = { file = "ids.txt" }', "not a whole number"),
        ("min(acc)", "min(acc[seed == 0])", "seed"),
        ("200 + seed", "200 + seed % 5", "seed 0 and 5, which can both be drawn"),
        ("200 + seed", "200 + 0 * seed", "would share a seed"),
        ("200 + seed", "500 - seed", "negative"),
        ('"200 + seed"', '"460000 + seed", model = "470000 + seed"', "seed 0 and 10000"),
        ('"200 + seed"', '"2 * seed", model = "seed + seed"', "is also that of"),
    ],
)
def test_a_faulty_draw_is_refused(old, new, words):
    with pytest.raises(ProtocolError) as raised:
        draft(DRAWN.replace(old, new))
    assert words in raised.value.message and "secret" not in raised.value.message


def test_a_pool_of_names():
    text = DRAWN.replace("draw = 3", 'draw = 3, from = { file = "ids.txt" }').replace('"200 + seed"', "7")
    (draw,) = draft(text).stage("confirm").design.draws
    assert draw.admits(["di", "ann", "bo"]) and not draw.admits(["Di", "ann", "bo"])


def test_lines_and_tables_agree_with_counting():
    pool = range(5, 25)
    for slope, step, end in itertools.product((1, 3, -4, 7), (1, 2, 70), ("", " // 1")):
        seeds = f'{{ formula = "(500 + {slope} * seed + {step} * k){end}", k = "0..2" }}'
        text = DRAWN.replace("draw = 3", 'draw = 3, from = "5..24"').replace('"200 + seed"', seeds)
        stage = load("a", text, {}.get, {}.get).stage("confirm")
        by_level = [{500 + slope * level + step * k for k in range(3)} for level in pool]
        pool_seeds = PoolSeeds(stage, stage.design.draws[0])
        taken = {450, 520, 521, 600}
        assert pool_seeds.levels_with(taken).tolist() == [bool(own & taken) for own in by_level]
        if len(set().union(*by_level)) == 3 * len(pool):
            pool_seeds.require_distinct()
        else:
            with pytest.raises(RuleError):
                pool_seeds.require_distinct()
