"""Runs the `specclust` command as a user does."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import psutil
import zarr

COMMAND = [sys.executable, "-m", "specclust_dask"]
TIMEOUT = 300
QUICK = ["--n-clusters", "4", "--block-rows", "500", "--no-report"]


def write_blobs(path, seed=0):
    """Four groups that touch, so that the labels depend on every stage."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=1501)
    zarr.create_array(path, data=rng.normal(size=(1501, 6)) + 4 * np.eye(6)[truth], overwrite=True)
    return truth


def start(*args, env=None, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [*COMMAND, *map(str, args)], env=os.environ | (env or {}), **pipes, **options
    )


def finish(process, code=0):
    """All that it printed."""
    try:
        output = "".join(process.communicate(timeout=TIMEOUT))
    finally:
        process.kill()
    assert process.returncode == code, output
    assert "Traceback" not in output, output
    return output


def specclust(*args, code=0, **options):
    return finish(start(*args, **options), code)


def read_until(process, text):
    """The first line of its log that has the text."""
    seen = []
    for line in process.stderr:
        if text in line:
            return line
        seen.append(line)
    raise AssertionError(f"no {text!r} in {seen}")


def labels_in(out):
    return zarr.open_array(f"{out}/result.zarr/labels", mode="r")[:]


def summary_in(out):
    return json.loads((out / "summary.json").read_text())


def survivors(processes, seconds=10):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    end = time.monotonic() + seconds
    while any(map(alive, processes)) and time.monotonic() < end:
        time.sleep(0.1)
    return list(filter(alive, processes))
