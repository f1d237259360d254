"""Runs `gate` commands in servers that have done the imports already, which take most of a short command's time.

Each command calls the real `main`, with its own environment, folder and standard streams. There are two servers:

- One forks for each command. That has its own session and signals, and nothing that it does reaches the next command.
- The other runs one command after another by itself, in half the time. It suits all that meet no fault.

The variable FAULT, as "kill N" or "full N", makes the command's Nth write, rename, removal or writing git step die or
find no space. With the variable HEEDLESS, a command records evidence even if the verifier objects to it.
"""

import atexit
import errno
import gc
import importlib
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import warnings
from functools import cache

TIMEOUT = 300  # seconds after which a command is taken to hang
WRITING_GIT = {"fast-import", "update-ref", "update-index"}
# Libraries that the package imports inside functions, so that walking its modules does not load them. Each makes
# every fork slower, so large ones that few commands need are left out.
LATE_LIBRARIES = (
    "concurrent.futures.thread",
    "difflib",
    "pyarrow.csv",
    "encodings.utf_8_sig",
    "jsonschema",
    "scipy.special",
    "statistics",
)
# The interpreter and these libraries read such variables once, as they start, so a fork would not heed them.
START_UP_VARIABLES = ("PYTHON", "LANG", "LC_", "MPL", "OPENBLAS_")

_one_request_at_a_time = threading.Lock()


def run(folder, words, environment, fork=True):
    """Runs one command. Returns its exit code, standard output and standard error."""
    request = json.dumps([os.fspath(folder), words, environment], default=os.fspath)
    with _one_request_at_a_time:
        server = _server("fork" if fork else "reuse")
        print(request, file=server.stdin, flush=True)
        answer = server.stdout.readline()
    assert answer, "The server has died. The first test that used it shows why."
    return tuple(json.loads(answer))


@cache
def _server(mode):
    """Starts one of this process's servers, which ends when its input is closed."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"OPENBLAS_NUM_THREADS": "1", "PYDANTIC_DISABLE_PLUGINS": "1"}  # as `main` sets them
    command = [sys.executable, "-P", __file__, mode]
    server = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(server.communicate)
    return server


# All that follows runs in the server.


def _serve(mode):
    # Commands take over the standard streams, so requests and answers get descriptors of their own.
    with open(os.dup(0)) as requests, open(os.dup(1), "w") as answers:
        if mode == "fork":
            _preload()
        execute = _in_a_fork if mode == "fork" else _in_this_process
        for line in requests:
            with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
                status = execute(*json.loads(line), output, errors)
                output.seek(0)
                errors.seek(0)
                print(json.dumps([status, output.read(), errors.read()]), file=answers, flush=True)


def _preload():
    """Imports every module, and builds the validators that a command would build on first use."""
    import prereg_gate
    from prereg_gate.base import Model

    for module in pkgutil.walk_packages(prereg_gate.__path__, "prereg_gate."):
        importlib.import_module(module.name)
    for library in LATE_LIBRARIES:
        importlib.import_module(library)
    models = Model.__subclasses__()
    while models:
        model = models.pop()
        model.model_rebuild(raise_errors=False)
        models += model.__subclasses__()
    gc.collect()
    gc.freeze()  # or a collection in a fork would copy every page


def _in_a_fork(folder, words, environment, output, errors):
    child = os.fork()
    if child == 0:
        status = 70
        try:
            os.setsid()
            _take_surroundings(folder, environment, output, errors)
            status = _run_main(words)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _in_this_process(folder, words, environment, output, errors):
    try:
        _take_surroundings(folder, environment, output, errors)
        with warnings.catch_warnings():  # or a warning would be shown to the first command only
            return _run_main(words)
    except Exception:
        traceback.print_exc()
        return 70
    finally:
        signal.alarm(0)
        os.chdir("/")


def _take_surroundings(folder, environment, output, errors):
    """Gives the process what `Lab.start` gives the installed executable."""
    from prereg_gate.environment import CALLER_ENVIRONMENT

    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(output.fileno(), 1)
    os.dup2(errors.fileno(), 2)
    os.chdir(folder)
    for variables in (os.environ, CALLER_ENVIRONMENT):
        variables.clear()
        variables.update(environment)
    tempfile.tempdir = None  # it remembers TMPDIR
    time.tzset()
    signal.alarm(TIMEOUT)
    if "FAULT" in environment:
        _inject(environment["FAULT"])
    if "HEEDLESS" in environment:
        _ignore_objections()


def _ignore_objections():
    """Takes out the refusals that foresee a violation. One that is there already still stops the command."""
    for name, module in list(sys.modules.items()):
        for refusal in ("refuse_obstacles", "refuse_added_violations"):
            if name.startswith("prereg_gate.") and hasattr(module, refusal):
                setattr(module, refusal, lambda *arguments, **keywords: None)


def _run_main(words):
    from prereg_gate.cli import main

    sys.argv = ["gate", *words]
    status = 0
    try:
        main()
    except SystemExit as ending:
        status = ending.code or 0
    sys.stdout.flush()
    sys.stderr.flush()
    return status


def _inject(fault):
    """Makes the Nth writing step fail. A full disk stays full, though files can still be removed."""
    kind, number = fault.split()
    steps_left = int(number)
    sys.dont_write_bytecode = True  # a late import must not count as a step

    def watch(event, arguments):
        nonlocal steps_left
        if not _is_writing_step(event, arguments):
            return
        steps_left -= 1
        still_full = steps_left < 0 and kind == "full" and event != "os.remove"
        if steps_left == 0 or still_full:
            os.write(2, b"FAULT\n")
            if kind == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, "No space left on device")

    sys.addaudithook(watch)


def _is_writing_step(event, arguments):
    if event == "open":
        return arguments[1] in ("x", "w")
    if event == "subprocess.Popen":
        return not WRITING_GIT.isdisjoint(arguments[1])
    return event in ("os.rename", "os.remove")


if __name__ == "__main__":
    _serve(sys.argv[1])
