"""Simulated files, in the shape in which other tools write theirs. docs/tools.md says where each shape comes from."""

import csv
import io
import json

ARMS = ("base", "new")
RUNS = [(arm, seed) for arm in ARMS for seed in range(3)]
# A person's trials. The hard ones are slower by 0.25 on average, once the missed one is left out.
TRIALS = [("easy", 0.25), ("hard", 0.75), ("hard", None), ("easy", 0.75)]


def accuracy(arm, seed):
    """The new arm is better by 0.25 on average."""
    return 0.5 + (arm == "new") * (0.24 + seed / 100)


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def trainer():
    files = {}
    for arm, seed in RUNS:
        history = [
            {"epoch": 1.0, "loss": 0.7, "step": 2},
            {"epoch": 1.0, "eval_accuracy": 0.9, "eval_loss": 0.7, "step": 2},
            {"epoch": 2.0, "loss": 0.6, "step": 4},
            {"epoch": 2.0, "eval_accuracy": accuracy(arm, seed), "eval_loss": 0.6, "step": 4},
            {"epoch": 2.0, "step": 4, "train_loss": 0.65, "train_runtime": 9.5},
        ]
        for folder, entries in (("", history), ("checkpoint-2/", history[:2])):
            state = {"best_metric": None, "epoch": entries[-1]["epoch"], "log_history": entries}
            files[f"runs/{arm}-{seed}/{folder}trainer_state.json"] = json.dumps(state, indent=2)
    return files


def lightning():
    files = {}
    for version, (arm, seed) in enumerate(RUNS):
        rows = [
            ["epoch", "step", "test_acc", "train_loss", "val_acc", "val_loss"],
            [0, 1, "", "", 0.9, 0.7],
            [0, 1, "", 0.7, "", ""],
            [1, 3, "", "", accuracy(arm, seed), 0.6],
            [1, 3, "", 0.6, "", ""],
            [2, 4, 0.4, "", "", ""],
        ]
        folder = f"lightning_logs/version_{version}"
        files[f"{folder}/metrics.csv"] = table(rows)
        files[f"{folder}/hparams.yaml"] = f"arm: {arm}\nseed: {seed}\nshape: !!python/tuple\n- 1\n- 2\n"
    return files


def keras():
    files = {}
    for arm, seed in RUNS:
        rows = [
            ["epoch", "accuracy", "loss", "val_accuracy", "val_loss"],
            [0, 0.3, 0.9, "NA", "NA"],
            [1, 0.4, 0.8, "NA", "NA"],
            [2, 0.5, 0.7, accuracy(arm, seed), 0.7],
        ]
        files[f"logs/{arm}-{seed}.csv"] = table(rows)
    return files


def hydra():
    files = {}
    for job, (arm, seed) in enumerate(RUNS):
        folder = f"multirun/2026-05-04/10-30-00/{job}"
        files[f"{folder}/metrics.json"] = json.dumps({"acc": accuracy(arm, seed)})
        files[f"{folder}/.hydra/config.yaml"] = f"seed: {seed}\nmodel:\n  name: {arm}\n  seed: ${{seed}}\ntag: ???\n"
    return files


def ray_tune():
    files = {}
    for number, (arm, seed) in enumerate(RUNS):
        reports = []
        for iteration, value in ((1, 0.9), (2, accuracy(arm, seed))):
            config = {"arm": arm, "seed": seed}
            reports.append({"acc": value, "done": False, "training_iteration": iteration, "config": config})
        files[f"ray_results/confirm/train_{number}_arm={arm},seed={seed}/result.json"] = json_lines(reports)
    return files


def mlflow():
    runs = [["FINISHED", accuracy(arm, seed), seed, arm, "confirm", "parent"] for arm, seed in RUNS]
    restarted = ["FAILED", 0.1, 1, "new", "confirm", "parent"]
    parent = ["FINISHED", "", "", "", "confirm", ""]
    earlier = ["FINISHED", 0.9, 0, "new", "", ""]
    rows = [["", "status", "metrics.val/acc", "params.seed", "params.arm", "tags.study", "tags.mlflow.parentRunId"]]
    rows += [[index, *run] for index, run in enumerate([*runs, restarted, parent, earlier])]
    return {"runs.csv": table(rows)}


def weights_and_biases():
    rows = [["Name", "State", "Notes", "Tags", "Runtime", "arm", "seed", "val/acc"]]
    rows += [[f"{arm}-{seed}", "finished", "-", "confirm", 99, arm, seed, accuracy(arm, seed)] for arm, seed in RUNS]
    rows.append(["first-try", "failed", "-", "", 3, "", "", ""])
    return {"wandb_export_2026-05-04.csv": table(rows, quoting=csv.QUOTE_ALL)}


def harness():
    files = {}
    for arm, wrong in (("base", 45), ("new", 20)):
        lines = []
        for doc_id in range(120):
            lines.append({"doc_id": doc_id, "filter": "strict-match", "exact_match": float(doc_id >= wrong)})
            lines.append({"doc_id": doc_id, "filter": "flexible-extract", "exact_match": 1.0})
        for task in ("gsm8k", "gsm8k_cot"):
            files[f"out/{arm}/lab__model/samples_{task}_2026-05-04T10-30-00.123456.jsonl"] = json_lines(lines)
    return files


def inspect():
    files = {}
    for arm, wrong in (("base", 11), ("new", 0)):
        samples = []
        for epoch in (1, 2):
            for number in range(1, 41):
                sample = {"id": number, "epoch": epoch, "scores": {"match": {"value": "CI"[number <= wrong]}}}
                if arm == "new" and number == 40:
                    sample |= {"scores": {}, "error": {"message": "Simulated"}}
                samples.append(sample)
        log = {"version": 2, "status": "success", "samples": samples}
        files[f"logs/{arm}/2026-05-04T10-30-00-00-00_my-quiz_abc.json"] = json.dumps(log, indent=2)
        files[f"logs/{arm}/eval-set.json"] = json.dumps({"tasks": []})
        files[f"logs/{arm}/logs.json"] = "{}"
    return files


def psychopy():
    files = {}
    for person in ("000123", "045678", "900001"):
        rows = [
            ["condition", "key_resp.keys", "key_resp.rt", "practice.thisN", "trials.thisN", "participant", ""],
            ["", "", "", "", "", person, ""],
            ["hard", "f", 9, 0, "", person, ""],
        ]
        for number, (condition, seconds) in enumerate(TRIALS):
            rows.append([condition, "f" if seconds else "None", seconds, "", number, person, ""])
        files[f"data/{person}_stroop_2026-05-04_10h30.00.123.csv"] = table(rows).encode("utf-8-sig")
    return files


def jspsych():
    files = {}
    for person in ("k3x", "p9q", "z1m"):
        rows = [
            ["rt", "stimulus", "trial_type", "subject", "task", "condition"],
            [900, '<p class="big">Welcome,\n and thanks</p>', "html-keyboard-response", person, "", ""],
        ]
        for condition, rt in TRIALS:
            rows.append(["null", "+", "html-keyboard-response", person, "fixation", ""])
            rows.append([rt or "null", "red", "html-keyboard-response", person, "response", condition])
        files[f"data/{person}.csv"] = table(rows, quoting=csv.QUOTE_ALL)
    return files


def bids():
    people = ("sub-01", "sub-02", "sub-03")
    participants = [["participant_id", "age", "sex"], *([person, 30, "n/a"] for person in people)]
    files = {"bids/participants.tsv": table(participants, delimiter="\t")}
    for person in people:
        for run, trials in ((1, TRIALS[:2]), (2, TRIALS[2:])):
            rows = [["onset", "duration", "trial_type", "response_time"]]
            rows += [[onset, 0.5, kind, seconds or "n/a"] for onset, (kind, seconds) in enumerate(trials)]
            files[f"bids/{person}/meg/{person}_task-stroop_run-{run}_events.tsv"] = table(rows, delimiter="\t")
    return files


def qualtrics():
    names = ["Status", "Finished", "ResponseId", "DistributionChannel", "Q1", "group"]
    rows = [
        names,
        ["Response Type", "Finished", "Response ID", "Distribution Channel", "How sure,\n\nfrom 0 to 1?", "group"],
        [json.dumps({"ImportId": name}) for name in names],
        [1, 1, "R_preview", "preview", 0, "treated"],
        [0, 0, "R_left", "anonymous", "", ""],
    ]
    for arm, number in RUNS:
        group = "treated" if arm == "new" else "control"
        rows.append([0, 1, f"R_{arm}{number}", "anonymous", accuracy(arm, number), group])
    return {"survey.csv": table(rows)}


BY_TOOL = {
    "Hugging Face Trainer": trainer,
    "Lightning": lightning,
    "Keras": keras,
    "Hydra": hydra,
    "Ray Tune": ray_tune,
    "MLflow": mlflow,
    "Weights & Biases": weights_and_biases,
    "lm-evaluation-harness": harness,
    "Inspect": inspect,
    "PsychoPy": psychopy,
    "jsPsych": jspsych,
    "BIDS": bids,
    "Qualtrics": qualtrics,
}
"""Each gives files in which the recipe's estimate is 0.25."""
