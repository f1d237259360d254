"""Asks and steers the cluster that the tests run beside."""

import subprocess
import time

from builder import wait_for

ON_SLURM = ("run", "pilot", "--on", "slurm")
SUBMIT = (*ON_SLURM, "--no-wait")
PAUSED = (*SUBMIT, "--partition", "paused")


def slurm(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout.strip()


def queue(field="%i"):
    return slurm("squeue", "--noheader", "--array", f"--format={field}").split()


def drain():
    wait_for(lambda: time.sleep(0.2) or not queue(), seconds=120)


def resume():
    for job in set(queue("%F")):
        slurm("scontrol", "update", f"job={job}", "partition=main")
