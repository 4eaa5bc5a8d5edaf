"""Gives each measurement a process of its own, and a time limit."""

import json
import multiprocessing
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path

import psutil

from . import child
from .tools import TOOLS

# Forking from a server that has done the imports saves seconds per measurement.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([child.__name__, "sklearn.ensemble", "skoob"])


def _work(case, path):
    if python := TOOLS[case.tool].python:
        command = [python, "-W", "ignore", "-m", child.__name__]
        subprocess.run([*command, json.dumps(asdict(case)), path], check=False)
    else:
        child.run(case, path)


def _kill(pid):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [*parent.children(recursive=True), parent]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@cache  # Several jobs read different figures of the same fit.
def figures_of(case, timeout):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "figures.json")
        process = _PROCESSES.Process(target=_work, args=(case, path))
        process.start()
        try:
            process.join(timeout)
        finally:
            if late := process.is_alive():
                _kill(process.pid)
                process.join()
        if path.exists():
            return json.loads(path.read_text())
    note = f"stopped after {timeout:g} s" if late else "the process died"
    return {"note": note, "failed": True}
