"""As under Apptainer: the package and the home directory cannot be written to."""

import pytest

from schedulers.cells import check_result, write_cells
from schedulers.hosts import call, contained, open_folder

pytestmark = pytest.mark.schedulers


def test_a_job_needs_to_write_only_its_output_and_tmp(tmp_path):
    data, tmp, home = (open_folder(tmp_path / name) for name in ("data", "tmp", "home"))
    truth = write_cells(data / "cells.h5ad", 5)

    def run(*command):
        mounts = {"/data": data, "/tmp": tmp}, {"/home/user": home}
        return call(*contained(command, 12345, {"HOME": "/home/user"}, *mounts))

    check = "import os, specclust_dask as s; print(os.getuid(), os.access(s.__path__[0], os.W_OK))"
    assert run("python", "-c", check) == "12345 False\n"
    run("specclust", "run", "/data/cells.h5ad", "--n-clusters=5", "--out=/data/out", "--workers=2")
    check_result(data / "out", truth)
