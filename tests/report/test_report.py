"""`gate report`. All records here are simulated."""

import html
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from builder import IMPORTED, RUN, TABLE, Lab
from markdown_it import MarkdownIt

from prereg_gate import evaluate, load_protocol
from prereg_gate.report.outcomes import strip
from prereg_gate.report.plots import Strip, svg
from prereg_gate.report.words import Words

NASTY = "<script>alert(1)</script> [a](b) ![i](j) *x* _y_ a|b $\\frac$ `z` &amp; \x1b[31m"
CAPACITY = """\
title = "A simulated sweep"

[stages.sweep]
records = "sweep.csv"
factors = { seed = "0..1", episode = "1..5", stress = [0.0, 0.5, 1.0] }
unit = "episode"
replicates = ["seed"]
exclude = { when = "not finite(done)", at_most = 1 }
checks = { bears = 'every(capacity.boundary[family == "near"] >= 0.5)' }

[stages.sweep.capacity]
stress = "stress"
families = { near = [1, 2], "$\\\\frac$<i>" = [3], far = [4, 5] }
tiers = { official = "finite(cost)" }
weakest = 2

[stages.sweep.capacity.channels]
done = { value = "done", better = "higher", threshold = "0.9 * clean" }
cost = { value = "cost", better = "lower", threshold = "1.25 * clean" }
"""


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.parts = source, [], []
        self.feed(re.sub(r"(?s)<style>.*?</style>|<nav.*?</nav>|<title>.*?</title>", "", source))
        self.text = " ".join("".join(self.parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.parts.append(" " if tag in ("td", "dd", "dt", "li") else "")

    def handle_data(self, data):
        self.parts.append(data)

    def count(self, tag):
        return sum(name == tag for name, _ in self.tags)


def page(lab, *words):
    with open(lab.gate("report", *words)["path"], encoding="utf-8") as file:
        return Page(file.read())


def markdown(lab, *words):
    status, output, _ = lab.attempt("report", "--format", "markdown", "--output", "-", *words)
    assert status == 0
    return output


def rendered(text):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


def in_order(text, *parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


def judged(lab, checks, table=TABLE, status=0, more=""):
    protocol = IMPORTED.replace('checks = { bound = "lower(acc) >= 0.7" }', more + "\n[stages.pilot.checks]")
    protocol = protocol.replace("1..3", f"1..{len(table.splitlines()) - 1}")
    lab.freeze(protocol + "".join(f"{name} = '{rule}'\n" for name, rule in checks.items()))
    lab.put({"out/pilot.csv": table}).gate("check", "pilot", status=status)
    return lab


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    rows = [
        f"{seed},{episode},{stress},{'NA' if episode == 5 else 1},"
        f"{'' if (episode, seed, stress) == (4, 1, 1.0) else 1 + 4 * stress**4}\n"
        for episode in range(1, 6)
        for seed in range(2)
        for stress in (0.0, 0.5, 1.0)
    ]
    lab = Lab.create(tmp_path_factory.mktemp("swept")).freeze(CAPACITY)
    lab.put({"sweep.csv": "seed,episode,stress,done,cost\n" + "".join(rows)}).gate("check", "sweep")
    return lab


def test_a_draft_needs_no_git(tmp_path):
    found = page(Lab(tmp_path).put({"protocols/a.toml": 'does_not_establish = ["speed"]\n' + RUN}))
    for part in ("DRAFT", "For every seed, acc is at least 0.75.", "211, 212, 213", "speed", "from 1 to 2"):
        assert part in found.text
    assert "Verdicts" not in found.text and not found.count("svg")


def test_a_frozen_study_does_need_git(frozen):
    shutil.rmtree(frozen / ".git")
    assert frozen.refusal("report", status=4) == "no-git"


def test_a_frozen_protocol_shows_its_hashes_and_no_result(frozen):
    frozen.gate("run", "pilot")
    found = page(frozen)
    assert all(sha in found.text for sha in frozen.load("gates/a/lock.json")["bindings"].values())
    assert "No verdict: 2 of 2 records" in found.text and "0.901" not in found.text


def test_verdicts_come_first_and_the_page_stands_alone(passed):
    passed.judge("confirm")
    passed.gate("note", "a", "The machine was restarted.")
    found = page(passed)
    assert in_order(found.text, "confirm PASS", "Milestone 1 to 2", "restarted", "Results", "Timeline", "Hashes")
    assert found.count("svg") == 2 and "one-sided 95% Student-t bound over 3 units" in found.text
    assert not re.search(r'https?:|src=|@import|href="[^#]|url\([^#]', found.source)
    ids = [attributes["id"] for _, attributes in found.tags if "id" in attributes]
    assert len(ids) == len(set(ids)) and set(re.findall('href="#([^"]+)', found.source)) <= set(ids)
    assert page(passed).source == found.source
    assert passed.git("status", "--porcelain") == "?? report.html"


def test_failures_come_first_with_what_is_behind_them(lab):
    checks = {"easy": "mean(acc) >= 0.5", "hard": "every(acc >= 0.91)", "vague": "mean(log(acc - 1)) >= 0"}
    found = page(judged(lab, checks, status=1))
    assert in_order(found.text, "pilot FAIL", "imported", "MISS hard", "seed=1: 0.9", "UNKNOWN vague", "ok easy")
    assert found.count("svg") == 2


def test_with_no_name_it_covers_every_protocol(failed):
    failed.freeze('supersedes = { protocol = "a", reason = "Too weak." }\n' + IMPORTED.replace("1..3", "5..7"), "b")
    failed.save({"protocols/c.toml": "nonsense"})
    assert in_order(page(failed).text, "c is left out", "b/pilot OPEN", "a/pilot FAIL", "a/confirm CLOSED")
    alone = page(failed, "b").text
    assert "b supersedes a. Too weak." in alone and "a/pilot: fail" in alone and "Stage confirm" not in alone
    assert failed.refusal("report", "c", status=2) == "invalid-protocol"
    assert failed.refusal("report", "d", status=2) == "unknown-protocol"


@pytest.mark.parametrize(
    "damage",
    [
        lambda lab: lab.replace("protocols/a.toml", "0.75", "0.5"),
        lambda lab: lab.replace("gates/a/pilot.json", '"pass"', '"pass" '),
        lambda lab: shutil.rmtree(lab / "gates"),
    ],
)
def test_a_failed_audit_is_at_the_top_and_no_pass_is_shown(passed, damage):
    damage(passed)
    for found in (page(passed), rendered(markdown(passed))):
        assert found.text.startswith("This study fails its audit")
        assert "pilot VOID" in found.text and "PASS" not in found.text and "check held" not in found.text


def test_an_acknowledged_violation_still_voids_the_pass(passed):
    passed.replace("gates/a/pilot.json", '"pass"', '"pass" ').save()
    passed.gate("note", "a", "A formatter ran.", "--acknowledge", passed.gate("audit", status=3)["violations"][0]["id"])
    text = page(passed).text
    assert "pilot VOID" in text and "acknowledged" in text and "PASS" not in text and "fails its audit" not in text


def test_capacity(swept):
    found = page(swept)
    assert "official near 4/4 2/2 0.5 0.5 1" in found.text and "official far 1/2 1/2 N/A" in found.text
    assert "first cliff is at stress 1.0" in found.text and "cost 0.25" in found.text
    assert "far 4 1 of 2 without seed 1 far 5 excluded" in found.text and "$\\frac$<i> (official)" in found.text
    assert found.count("figure") == 2
    assert "| 1.0 | 1.111 | 0.25 | -0.3194 | -0.75 | cost |" in markdown(swept)


def test_candidates_validity_and_exclusions(lab):
    design = """
        title = "A simulated search"
        [stages.tune]
        records = "grid.csv"
        factors = { eta = [1, 2], seed = "1..3" }
        unit = "seed"
        select = { among = ["eta"], best = "mean(acc)" }
        exclude = { when = "not finite(acc)", at_most = 1 }
        fail_only_if = "upper(acc) < 0.5"
        validity = { sane = "max(acc) <= 1" }
        reported = { each = "mean(acc, by=seed)" }
        checks = { good = "mean(acc) >= 0.5" }
    """
    table = "eta,seed,acc\n" + "".join(f"{eta},{seed},{0.3 * eta}\n" for eta in (1, 2) for seed in (1, 2, 3))
    lab.freeze(design).put({"grid.csv": table}).gate("check", "tune")
    text = page(lab).text
    assert in_order(text, "eta=2 selected 0.6", "eta=1 not eligible 0.3 good", "ok sane", "ok good", "1: 0.6; 2: 0.6")
    assert "each of 2 candidates (eta)" in text and "With over 1 dropped" in text and "Fails only if" in text


def test_users_text_stays_text(lab):
    text = json.dumps(NASTY)
    protocol = IMPORTED.replace(
        '"Our own pipeline"', f'{text}\ndescription = "# {text[1:]}\ndoes_not_establish = [{text}]'
    )
    lab.freeze(protocol.replace('lower(acc) >= 0.7"', "lower(acc) >= 0.7 or every(field('<b>`|') > 0)\""))
    lab.put({"out/pilot.csv": "seed,acc,<b>`|\n1,0.9,1\n2,0.8,1\n3,0.9,1\n"}).gate("check", "pilot")
    lab.gate("note", "a", f"1. {NASTY}\n\n# More")
    for found in (page(lab), rendered(markdown(lab))):
        assert not {"script", "a", "img", "em", "b", "ol"} & {tag for tag, _ in found.tags} and found.count("h1") == 1
        assert found.text.count(NASTY.replace("\x1b", "\\x1b")) >= 5 and "\x1b" not in found.source
        assert "field('<b>`|') > 0" in found.text


def test_many_units_and_checks_keep_the_page_small(lab):
    table = "seed,acc\n" + "".join(f"{seed},{seed % 97 / 97}\n" for seed in range(1, 1001))
    found = page(judged(lab, {f"c{at}": f"lower(acc) >= {at / 1000}" for at in range(120)}, table))
    assert found.count("svg") == 100 and "ok c119" in found.text and len(found.source) < 400_000


def test_the_output_and_its_format(passed, tmp_path):
    assert Lab(passed / "code").gate("report", "--format", "markdown") == {"path": str(passed / "report.md")}
    assert (
        (passed / "report.md").read_text()
        == markdown(passed)
        == passed.gate("report", "--format=markdown", "-o-")["text"]
    )
    passed.gate("report", "--output", str(tmp_path / "new" / "b.md"))
    assert (tmp_path / "new" / "b.md").read_text() == markdown(passed)


@pytest.mark.parametrize(
    "name",
    ["gates/r.html", "code/../gates/a/lock.json", "protocols/a.toml", "code/train.py", "code/r.html", "code", ".git/r"],
)
def test_an_output_that_would_harm_the_study_is_refused(frozen, name):
    assert frozen.refusal("report", "--output", name, status=2) == "bad-output"
    assert not frozen.git("status", "--porcelain")


def test_records_are_not_written_over(lab):
    assert lab.freeze(IMPORTED).refusal("report", "--output", "out/pilot.csv", status=2) == "bad-output"


def test_no_link_is_followed(frozen, tmp_path):
    (frozen / "report.html").symlink_to(tmp_path / "other")
    (frozen / "away").symlink_to(tmp_path)
    assert frozen.refusal("report", status=2) == frozen.refusal("report", "-o", "away/other", status=2) == "bad-output"
    assert not (tmp_path / "other").exists()


def stage_of(tmp_path, rule):
    (tmp_path / "a.toml").write_text(f"""
        title = "t"
        parameters = {{ bar = 0.5 }}
        derived = {{ gap = 'x[arm == "a"] - x[arm == "b"]' }}
        [stages.s]
        records = "r.csv"
        factors = {{ task = "1..10", arm = ["a", "b"], seed = "0..2" }}
        unit = "task"
        replicates = ["seed"]
        checks = {{ c = '{rule}' }}
    """)
    return load_protocol(tmp_path / "a.toml")


MEANS = "across task (averaged over seed first)"
LISTED = "a claim about the listed levels of seed only"


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (
            "lower(gap) > bar",
            f"The one-sided 95% lower Student-t bound on the mean of gap {MEANS} (Clopper-Pearson if the values are "
            f"true or false, and Tango for a paired difference of such; {LISTED}) is above bar (0.5).",
        ),
        (
            "lower(gap, crossed=seed) > 0",
            "The one-sided 95% lower two-way Satterthwaite bound on the mean of gap across task and seed is above 0.",
        ),
        (
            'upper(x[arm == "a"], versus=x[arm == "b"], sides=2, confidence=0.9) < -1',
            f'The upper end of the two-sided 90% Welch interval on the mean of (x at arm "a") {MEANS} '
            f'minus the mean of (x at arm "b") {MEANS} (Newcombe if both are true or false; {LISTED}) is below -1.',
        ),
        ("any(0 < x <= 1)", "For at least one task, arm and seed, x is above 0 and at most 1."),
        ("max((x + y) * 2) == 1", "The largest value of ((x plus y) times 2) across task, arm and seed is equal to 1."),
        (
            "min(x + y * 2) != 1",
            "The smallest value of (x plus (y times 2)) across task, arm and seed is not equal to 1.",
        ),
        (
            'every(not (ok and x > 1) or arm in ["a"])',
            'For every task, arm and seed, (it is not the case that (ok is true and x is above 1)) or arm is "a".',
        ),
        (
            "count(gap > 0) >= 3",
            "The number of combinations of task and seed for which (gap is above 0) is at least 3.",
        ),
        (
            "rate_lower(every(ok, by=task)) >= 0.5",
            "The one-sided 95% lower Clopper-Pearson bound on the share of levels of task for which "
            "(for every arm and seed, ok is true) is at least 0.5.",
        ),
        (
            "boot_lower(median(gap)) >= 0",
            f"The one-sided 95% lower expanded bootstrap bound on (the median of gap {MEANS}) "
            f"({LISTED}) is at least 0.",
        ),
        (
            'every(holm(p_value(x, test="sign", side="less", by=arm)) < 0.05)',
            f"For every arm, (the p-value of the one-sided sign test (that x {MEANS} lies below 0) ({LISTED})) "
            "with Holm's adjustment is below 0.05.",
        ),
        ("mean(gap > 0) >= 0.5", f"The mean of (1 if gap is above 0, else 0) {MEANS} is at least 0.5."),
    ],
)
def test_rules_in_plain_words(tmp_path, rule, words):
    node = stage_of(tmp_path, rule).stages["s"].rules.checks["c"].node
    assert Words({"gap"}).sentence(node).replace("`", "") == words


ROWS = [
    {"task": task, "arm": arm, "seed": seed, "x": task * (arm == "a")}
    for task in range(1, 11)
    for arm in "ab"
    for seed in range(3)
]


@pytest.mark.parametrize(
    ("rule", "estimate", "units"),
    [("lower(gap) >= 1", 5.5, 10), ("mean(gap) >= 1", None, 10), ("every(mean(gap, by=task) >= task)", None, 0)],
)
def test_a_plot_has_only_units_that_share_its_threshold(tmp_path, rule, estimate, units):
    protocol = stage_of(tmp_path, rule)
    found = strip(evaluate(protocol, "s", ROWS).checks["c"], protocol.stages["s"].rules.checks["c"].node)
    assert (found.estimate, len(found.unit_means)) == (estimate, units)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [(0.0, 0.0), (1.7e308, -1.7e308), (5e-324, 0.0), (1.0, 1.0 + 2e-16), (1e9, 1e9 + 1)])
def test_any_numbers_can_be_plotted(values):
    drawing = svg(Strip(True, values[0], ">=", values[1], None, [values[0]] * 70))
    assert "<path" in drawing and "<text" in drawing and not re.search(r"\b(nan|inf)\b|#", drawing)


def test_a_notebook_gets_a_table(tmp_path):
    result = evaluate(stage_of(tmp_path, 'every(field("<x>") < 3)'), "s", [{**row, "<x>": row["x"]} for row in ROWS])
    found = Page(result._repr_html_())
    assert "a/s: FAIL" in found.text and 'MISS c 10 < 3 every(field("<x>") < 3)' in found.text
    assert found.count("table") == 1


MEASURE = """<script>
onload = () => document.body.textContent = JSON.stringify([...Array(frames.length).keys()].map(at => {
  const view = frames[at], page = view.document, style = (what) => view.getComputedStyle(page.querySelector(what));
  const boxes = [...page.querySelectorAll("svg")].map(each => each.getBoundingClientRect());
  return {width: page.documentElement.scrollWidth, paper: style("body").backgroundColor, label: style("svg text").fill,
          plots: boxes.every(box => box.width > 100 && box.height > 8 && box.right <= view.innerWidth)};
}))</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_it_fits_the_screen_and_follows_the_theme(swept, tmp_path):
    source, views = html.escape(page(swept).source), [(1280, "light"), (360, "dark")]
    frames = [
        f'<iframe srcdoc="{source}" width={width} style="color-scheme: {theme}"></iframe>' for width, theme in views
    ]
    (tmp_path / "views.html").write_text("".join([*frames, MEASURE]))
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run "
        "--disable-background-networking"
        " --disable-component-update --disable-sync"
    )
    root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = ["chromium", *flags.split(), *root, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    done = subprocess.run([*command, (tmp_path / "views.html").as_uri()], capture_output=True, text=True, timeout=120)
    light, dark = json.loads(Page(done.stdout).text)
    assert light["width"] <= 1280 and dark["width"] <= 360 and light["plots"] and dark["plots"]
    assert (light["paper"], dark["paper"]) == ("rgb(255, 255, 255)", "rgb(19, 22, 27)")
    assert (light["label"], dark["label"]) == ("rgb(91, 100, 114)", "rgb(154, 164, 179)")
