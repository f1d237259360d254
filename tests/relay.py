"""A stand-in for the `gate` executable, for tests in which a shell or git starts it.

It hands its words, folder and variables to `forking`, and so saves each command its imports. Tests that use it are
marked `sampled`, and `make test-long` gives them the installed executable.
"""

import atexit
import marshal
import shutil
import socketserver
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

import forking
from builder import ENVIRONMENT, GATE, WALKS

_PROGRAM = """\
#!/bin/sh
"exec" "{python}" "-IS" "$0" "$@"
import marshal, os, socket, sys

with socket.socket(socket.AF_UNIX) as connection:
    connection.connect({address!r})
    connection.sendall(marshal.dumps([os.getcwd(), sys.argv[1:], dict(os.environ)]))
    status, output, errors = marshal.load(connection.makefile("rb"))
os.write(1, output.encode())
os.write(2, errors.encode())
os._exit(status)
"""


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        folder, words, environment = marshal.load(self.rfile)
        marshal.dump(forking.run(folder, words, environment, fork=False), self.wfile)


@cache
def _folder_of_stand_in():
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    address = str(folder / "socket")
    server = socketserver.UnixStreamServer(address, _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    (folder / "gate").write_text(_PROGRAM.format(python=sys.executable, address=address))
    (folder / "gate").chmod(0o755)
    return folder


def shell_environment(**variables):
    """The variables of a shell that finds `gate` on its PATH."""
    folder = Path(GATE).parent if WALKS else _folder_of_stand_in()
    return ENVIRONMENT | {"PATH": f"{folder}:{Path(GATE).parent}:{ENVIRONMENT['PATH']}"} | variables
