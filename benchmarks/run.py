"""Times each job beside its baseline, as whole processes, and prints a Markdown table.

python benchmarks/run.py [NAME...] runs only the named groups.
"""

import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import studies
from studies import BIN, ENVIRONMENT, GATE

HERE = Path(__file__).resolve().parent
REPEATS = int(os.environ.get("REPEATS", 7))
GROUPS = {}


def group(function):
    GROUPS[function.__name__] = function
    return function


def once(folder, words):
    began = time.perf_counter()
    subprocess.run(words, cwd=folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def peak_memory(folder, words):
    """In MB. A small process in between measures it, since a child starts with its parent's peak."""
    probe = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True, check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(studies.call(folder, sys.executable, "-c", probe, *words)) / (1e6 if sys.platform == "darwin" else 1e3)


def row(name, seconds, baseline=None, memory=None):
    versus = f"{baseline:.3g} s | {baseline / seconds:.2f}x" if baseline else " | "
    print(f"| {name} | {seconds:.3g} s | {versus} | {f'{memory:.0f} MB' if memory else ''} |", flush=True)


def compare(name, folder, ours, theirs=None, fresh=False, their_folder=None, program=GATE):
    """The two take turns, after a round for the caches and the memory. `fresh` undoes what ours recorded."""
    kept, times = [part for part in (".git", "gates", "protocols") if fresh], []
    for part in kept:
        shutil.copytree(folder / part, folder.parent / "kept" / part)
    for turn in range(REPEATS + 1):
        for part in kept:
            shutil.rmtree(folder / part)
            shutil.copytree(folder.parent / "kept" / part, folder / part)
        measure = once if turn else peak_memory
        times.append((measure(folder, [program, *ours]), once(their_folder or folder, theirs) if theirs else 0))
    row(name, *map(statistics.median, zip(*times[1:], strict=True)), memory=times[0][0])
    shutil.rmtree(folder.parent / "kept", ignore_errors=True)


@group
def start(scratch):
    compare("`gate --help`", scratch(), ["--help"], [sys.executable, "-c", "import click"])


@group
def files(scratch):
    for tasks, models in ((6, 5), (60, 50), (600, 50)):
        studies.record_files(folder := scratch(), tasks, models)
        baseline = [sys.executable, HERE / "baseline_files.py"]
        compare(
            f"First `check`, {tasks * models:,} committed files, 18 bounds",
            folder,
            ["check", "s"],
            baseline,
            fresh=True,
        )


@group
def table(scratch):
    for tasks in (100, 1000):
        studies.one_table(folder := scratch(), tasks, 1000)
        baseline = [sys.executable, HERE / "baseline_table.py"]
        compare(f"First `check`, one CSV of {tasks * 1000:,} rows", folder, ["check", "s"], baseline, fresh=True)
    studies.training_log(folder := scratch(), 1000, 500)
    compare(
        "First `check`, 1,000,000 rows with text, empty cells and `where`", folder, ["check", "s"], baseline, fresh=True
    )


@group
def ragged(scratch):
    for people in (200, 2000):
        studies.ragged_trials(folder := scratch(), people)
        name = f"First `check`, about {people * 500:,} ragged rows with `between`, a mask and `take`"
        compare(name, folder, ["check", "s"], [sys.executable, HERE / "baseline_ragged.py"], fresh=True)


@group
def later(scratch):
    """The commands that come after a stage's runs."""
    for tasks in (6, 60):
        key = scratch() / "key"
        studies.call(key.parent, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        studies.trivial_runs(folder := scratch(), tasks, 5)
        size = f"{tasks * 5} records"
        studies.call(folder, GATE, "run", "s")
        studies.call(folder, GATE, "check", "s")
        compare(f"`explore`, {size}", folder, ["explore", "s", "median(score)"])
        compare(f"`replicate`, {size}", folder, ["replicate", "s"])
        compare(f"`witness`, {size}", folder, ["witness", "--key", key], fresh=True)
        compare(f"`audit --no-history`, {size}", folder, ["audit", "--no-history"])
        compare(f"`amend`, {size}", folder, ["amend", "p", "--as", "q", "--reason", "More."], fresh=True)


@group
def bindings(scratch):
    verify = [BIN / "in-toto-verify", "--layout", "root.layout", "--verification-keys", "key.pem"]
    for count, size, name in ((10_000, 2**10, "1 KiB"), (4, 2**28, "256 MiB")):
        studies.bound_files(folder := scratch(), count, size)
        compare(
            f"`status`, verifying {count:,} bound files of {name}",
            folder,
            ["status"],
            verify,
            their_folder=folder / "product",
        )
        shutil.rmtree(folder)


@group
def audit(scratch):
    for protocols in (5, 50):
        studies.long_history(folder := scratch(), protocols, 200 * protocols)
        size = f"{protocols} protocols, {30 * protocols:,} records, {200 * protocols:,} commits"
        for command in ("audit", "status", "report"):
            compare(f"`{command}`, {size}", folder, [command])


@group
def merges(scratch):
    for count in (0, 1200):
        studies.merged_branches(folder := scratch(), 60, 50, count)
        compare(f"`audit`, 3,000 records, after {count:,} merges of older branches", folder, ["audit"])


@group
def runs(scratch):
    for tasks in (10, 100):
        studies.trivial_runs(folder := scratch(), tasks, 10)
        baseline = ["sh", "-c", f"seq {tasks * 10} | xargs -P {os.cpu_count()} -n 1 sh runner/run.sh"]
        compare(f"`run`, {tasks * 10:,} trivial runs", folder, ["run", "s"], baseline, fresh=True)


@group
def crowded(scratch):
    """The first stage builds the snapshots, and the one that is timed finds them."""
    for count in (0, 50_000):
        folder = scratch()
        studies.write(folder, {f"other/{index // 100}/{index}.txt": str(index) for index in range(count)})
        stages = [f'[stages.s{n}]\nfactors = {{ task = "{n}00..{n}19" }}\n' for n in range(1, REPEATS + 2)]
        head = 'title = "Simulated"\nrun = ["sh", "runner/run.sh"]\n'
        text = head + "".join(f'{stage}unit = "task"\nchecks = {{ c = "mean(score) > 0" }}\n' for stage in stages)
        studies.commit(folder, {"protocols/p.toml": text, "runner/run.sh": studies.TRIVIAL})
        studies.call(folder, GATE, "freeze")
        first, *later = [once(folder, [GATE, "run", f"s{number}"]) for number in range(1, REPEATS + 2)]
        row(f"`run`, 20 trivial runs beside {count:,} unrelated files, the first time", first)
        row(f"`run`, 20 trivial runs beside {count:,} unrelated files", statistics.median(later))


@group
def drafts(scratch):
    assumptions = [f"--assume=m{index}=0.6,0.05,0.05" for index in range(18)]
    for tasks in (6, 60):
        studies.record_files(folder := scratch(), tasks, 5, frozen=False)
        for words in (["validate"], ["plan", "s"], ["power", "s", *assumptions]):
            compare(f"`{words[0]}`, {tasks * 5} records, 18 bounds", folder, words)


@group
def script(scratch):
    """A whole script that reads rows from a JSON file and judges them."""
    reading = "import json; rows = json.load(open('rows.json')); "
    ours = "from prereg_gate import evaluate, load_protocol; evaluate(load_protocol('protocols/p.toml'), 's', rows)"
    theirs = f"import sys; sys.path.append({str(HERE)!r}); from baseline_rows import passes; passes(rows)"
    for tasks, models in ((6, 5), (600, 50)):
        studies.record_files(folder := scratch(), tasks, models, frozen=False)
        studies.write(folder, {"rows.json": json.dumps(studies.rows(tasks, models))})
        name = f"A script that calls `evaluate`, {tasks * models:,} rows"
        compare(name, folder, ["-c", reading + ours], [sys.executable, "-c", reading + theirs], program=sys.executable)


@group
def api(scratch):
    """In this process, with the imports done."""
    from baseline_rows import passes

    from prereg_gate import evaluate, load_protocol

    def timed(function, *arguments):
        began = time.perf_counter()
        function(*arguments)
        return time.perf_counter() - began

    for tasks, models in ((6, 5), (60, 5), (600, 50)):
        studies.record_files(folder := scratch(), tasks, models, frozen=False)
        protocol, rows = load_protocol(folder / "protocols/p.toml"), studies.rows(tasks, models)
        times = [(timed(evaluate, protocol, "s", rows), timed(passes, rows)) for _ in range(4 * REPEATS)]
        row(f"`evaluate` alone, {len(rows):,} rows, 18 bounds", *map(statistics.median, zip(*times, strict=True)))
    path = scratch() / "p.toml"
    path.write_text(studies.protocol('records = "r.csv"', 1000, 1, 'c = "boot_lower(mean(m0)) > 0"'))
    seconds = statistics.median(
        timed(evaluate, load_protocol(path), "s", studies.rows(1000, 1)) for _ in range(REPEATS)
    )
    row("`evaluate` alone, a bootstrap of 10,000 draws over 1,000 units", seconds)


def main():
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}, median of {REPEATS}\n")
    print("| Work | gate | Baseline | Speed-up | Peak memory |\n|---|--:|--:|--:|--:|")
    for name in sys.argv[1:] or GROUPS:
        with tempfile.TemporaryDirectory() as root:
            GROUPS[name](lambda root=root: Path(tempfile.mkdtemp(dir=root)))


if __name__ == "__main__":
    main()
