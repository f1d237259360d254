"""Simulated studies of any size, in scratch repositories."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent
GATE = str(BIN / "gate")
IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "bench"), ("EMAIL", "bench@example.org"))
}
# Settings that pin numpy's kernels, or stop bytecode from being cached, would slow both sides unevenly.
INHERITED = {name: value for name, value in os.environ.items() if not name.startswith(("OPENBLAS_", "PYTHON"))}
ENVIRONMENT = INHERITED | IDENTITY | {"GIT_CONFIG_GLOBAL": os.devnull}
BOUNDS = "".join(f'm{index} = "lower(m{index}) >= 0.5"\n' for index in range(18))
TRIVIAL = 'echo "{\\"score\\": 0.7$$}" > "${GATE_OUTPUT:-/dev/null}"\n'


def call(folder, *words, feed=None):
    return subprocess.run(words, cwd=folder, env=ENVIRONMENT, input=feed, check=True, capture_output=True).stdout


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def commit(folder, files):
    write(folder, files)
    for words in (["init", "-q", "-b", "main"], ["add", "-A"], ["-c", "gc.auto=0", "commit", "-q", "-m", "Work"]):
        call(folder, "git", *words)


def protocol(origin, tasks, models, checks, first=0):
    factors = f'factors = {{ task = "{first}..{first + tasks - 1}", model = "0..{models - 1}" }}'
    return (
        f'title = "Simulated"\n[stages.s]\n{origin}\n{factors}\nunit = '
        f'"task"\nreplicates = ["model"]\n[stages.s.checks]\n{checks}'
    )


def rows(tasks, models):
    rng = random.Random(tasks)
    return [
        {"task": task, "model": model} | {f"m{index}": rng.gauss(0.8, 0.1) for index in range(18)}
        for task in range(tasks)
        for model in range(models)
    ]


def record_files(folder, tasks, models, frozen=True):
    commit(folder, {"protocols/p.toml": protocol('records = "results/t{task}_m{model}.json"', tasks, models, BOUNDS)})
    if frozen:
        call(folder, GATE, "freeze")
        commit(
            folder,
            {f"results/t{row.pop('task')}_m{row.pop('model')}.json": json.dumps(row) for row in rows(tasks, models)},
        )


def one_table(folder, tasks, models):
    commit(
        folder, {"protocols/p.toml": protocol('records = "results.csv"', tasks, models, 'c = "lower(score) >= 0.5"')}
    )
    call(folder, GATE, "freeze")
    rng = random.Random(0)
    lines = (
        f"{task},{model},{rng.gauss(0.8, 0.1):.6f},{rng.random():.4f}\n"
        for task in range(tasks)
        for model in range(models)
    )
    commit(folder, {"results.csv": "task,model,score,seconds\n" + "".join(lines)})


def bound_files(folder, count, size):
    """Frozen by `gate`, and signed into an in-toto layout whose inspection hashes the same files."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ed25519
    from in_toto.models.layout import Inspection, Layout, Step
    from in_toto.models.link import Link
    from in_toto.models.metadata import Metablock
    from in_toto.runlib import record_artifacts_as_dict
    from securesystemslib.signer import CryptoSigner

    text = 'bind = ["product/data"]\n' + protocol('records = "r.csv"', 3, 1, 'c = "mean(x) > 0"')
    write(folder, {f"product/data/{index // 100}/{index}.bin": b"\0" + os.urandom(size - 1) for index in range(count)})
    commit(folder, {"protocols/p.toml": text, ".gitignore": "product/\n"})
    call(folder, GATE, "freeze")
    private = ed25519.Ed25519PrivateKey.generate()
    signer, product = CryptoSigner(private), folder / "product"
    key = signer.public_key
    inspection = Inspection(
        name="look",
        run=["true"],
        expected_materials=[["MATCH", "data/*", "WITH", "PRODUCTS", "FROM", "make"], ["DISALLOW", "data/*"]],
    )
    layout = Layout(
        steps=[Step(name="make", pubkeys=[key.keyid])],
        inspect=[inspection],
        keys={key.keyid: key.to_dict() | {"keyid": key.keyid}},
    )
    link = Link(name="make", products=record_artifacts_as_dict(["data"], base_path=str(product)))
    for name, signed in {"root.layout": layout, f"make.{key.keyid[:8]}.link": link}.items():
        block = Metablock(signed=signed)
        block.create_signature(signer)
        block.dump(str(product / name))
    public = private.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    write(product, {"key.pem": public})


def trivial_runs(folder, tasks, models, name="p", first=0):
    text = protocol('run = ["sh", "runner/run.sh"]', tasks, models, 'c = "lower(score) >= 0.5"', first)
    commit(folder, {f"protocols/{name}.toml": text, "runner/run.sh": TRIVIAL})
    call(folder, GATE, "freeze", name)


def long_history(folder, protocols, commits):
    """Protocols of 30 records each, with ordinary commits in between."""
    for number in range(protocols):
        trivial_runs(folder, 6, 5, f"p{number}", 10 * number)
        call(folder, GATE, "run", f"p{number}/s")
        call(folder, GATE, "check", f"p{number}/s")
        stream = "".join(
            f"commit refs/heads/main\ncommitter bench <bench@example.org> 1700000000 +0000\ndata 1\n.\n"
            f"{'from refs/heads/main^0' + chr(10) if index == 0 else ''}"
            f"M 100644 inline src/{index % 10}/{index % 70}.py\ndata 9\n{number:04}{index:04}\n\n"
            for index in range(commits // protocols - 5)
        )
        call(folder, "git", "fast-import", "--quiet", feed=stream.encode())
        call(folder, "git", "reset", "-q", "--hard")
    call(folder, "git", "gc", "-q")


def merged_branches(folder, tasks, models, merges):
    """A judged stage, and then merges of branches that began before it."""
    trivial_runs(folder, tasks, models)
    start = call(folder, "git", "rev-parse", "HEAD~1").decode().strip()
    call(folder, GATE, "run", "s")
    call(folder, GATE, "check", "s")
    head = "committer bench <bench@example.org> 1700000000 +0000\ndata 1\n.\n"
    stream = f"reset refs/heads/main\nfrom {call(folder, 'git', 'rev-parse', 'HEAD').decode()}\n"
    for index in range(1, merges + 1):
        edit = f"M 100644 inline src/{index % 10}/{index}.py\ndata 5\n{index:04}\n\n"
        stream += f"commit refs/heads/side\nmark :{index}\n{head}from {start}\n{edit}"
        stream += f"commit refs/heads/main\n{head}merge :{index}\n{edit}"
    if merges:
        call(folder, "git", "fast-import", "--quiet", feed=stream.encode())
    call(folder, "git", "reset", "-q", "--hard")
    call(folder, "git", "gc", "-q")


def training_log(folder, tasks, models):
    """Half the rows are of another split, and have no score."""
    origin = 'records = "results.csv"\nwhere = \'split == "test"\''
    commit(folder, {"protocols/p.toml": protocol(origin, tasks, models, 'c = "lower(score) >= 0.5"')})
    call(folder, GATE, "freeze")
    rng = random.Random(0)
    runs = ((task, model) for task in range(tasks) for model in range(models))
    lines = (
        f"{task},{model},train,,{rng.random():.4f}\n{task},{model},test,{rng.gauss(0.8, 0.1):.6f},\n"
        for task, model in runs
    )
    commit(folder, {"results.csv": "task,model,split,score,loss\n" + "".join(lines)})


def ragged_trials(folder, people):
    """From 400 to 600 trials for each person, a tenth of which stand twice."""
    text = (
        'title = "Simulated"\n[stages.s]\nrecords = "results.csv"\ntake = "last"\nunit = "person"\n'
        f'factors = {{ person = {{ count = {people} }}, group = ["a", "b"], trial = "any" }}\n'
        'between = ["group"]\nreplicates = ["trial"]\nderived.kept = "mean(rt[rt < 2000], by=person)"\n'
        """checks.c = 'lower(kept[group == "b"], versus=kept[group == "a"]) > 0'\n"""
    )
    commit(folder, {"protocols/p.toml": text})
    call(folder, GATE, "freeze")
    rng = random.Random(0)
    lines = []
    for person in range(people):
        for row in range(rng.randint(400, 600)):
            time = rng.gauss(600 + 50 * (person % 2), 100) * rng.choice([1] * 99 + [5])
            lines.append(f"p{person},{'ab'[person % 2]},{row - row // 10},{time:.1f}\n")
    commit(folder, {"results.csv": "person,group,trial,rt\n" + "".join(lines)})
