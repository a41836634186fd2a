"""The files in jobs/, on a real Slurm of two nodes."""

import re
import signal
import socket
import ssl

import pytest

from schedulers.cells import check_result, write_cells
from schedulers.hosts import ROOT, Processes, eventually, open_ports
from schedulers.slurm import Slurm

pytestmark = pytest.mark.schedulers
JOBS = ROOT / "jobs"
FLAGS = ["cells.h5ad", "--n-clusters=6", "--out=out"]
SLURM_PORTS = {6817, 6818}


@pytest.fixture(scope="module")
def daemons(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("slurm")) as processes:
        yield Slurm(processes)


@pytest.fixture
def slurm(daemons):
    yield daemons
    daemons.call("scancel", "--me")
    eventually(lambda: not daemons.queue())


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """The clusters of cells.h5ad, which is in the working directory."""
    monkeypatch.chdir(tmp_path)
    return write_cells(tmp_path / "cells.h5ad", 6)


@pytest.fixture
def with_queued_workers(slurm, processes, truth):
    def start(*flags):
        job = f"--config={JOBS}/slurm-workers.toml"
        size = ["--workers=2", "--threads=1", "--wait=60"]
        command = ["specclust", "run", job, *FLAGS, *size, *flags]
        return processes.start("job", *command, env=slurm.environment)

    return start


@pytest.fixture
def sbatch(slurm, processes, truth):
    def start(script, *flags, options=()):
        command = ["sbatch", "--wait", "--output=job.log", "--open-mode=append", *options]
        arguments = [JOBS / script, JOBS / "cells.toml", *FLAGS, *flags]
        return processes.start("job", *command, *arguments, env=slurm.environment)

    return start


def reaches(processes, job, words):
    eventually(lambda: words in processes.log("job") or job.poll() is not None, 300)
    assert job.poll() is None, processes.log("job")


def ends(processes, job, code=0):
    assert job.wait(180) == code, processes.log("job")
    assert "Traceback" not in processes.log("job")


def check_keys_are_private(folder):
    (keys,) = folder.glob(".specclust-keys-*")
    assert [path.stat().st_mode & 0o077 for path in (keys, *keys.iterdir())] == [0, 0, 0]


def check_nothing_is_left(slurm, folder):
    eventually(lambda: not slurm.queue(), 60)
    assert not list(folder.rglob("*.pem"))
    assert all(node.open_ports() <= SLURM_PORTS for node in slurm.nodes)


def check_a_certificate_is_demanded(address, port):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with context.wrap_socket(socket.create_connection((address, port), 30)) as connection:
        assert connection.version().startswith("TLS")
        try:
            greeting = connection.recv(1)
        except (ssl.SSLError, ConnectionResetError):
            greeting = b""
    assert not greeting


def test_workers_as_jobs(slurm, processes, with_queued_workers, truth, tmp_path):
    job = with_queued_workers(f"--spill-dir={tmp_path}/spill/$SLURMD_NODENAME")
    reaches(processes, job, "read: ")
    job.send_signal(signal.SIGSTOP)  # holds the cluster open for a look
    check_keys_are_private(tmp_path / "out")
    (scheduler,) = open_ports() - SLURM_PORTS
    listening = [(n.address, port) for n in slurm.nodes for port in n.open_ports() - SLURM_PORTS]
    job.send_signal(signal.SIGCONT)
    assert len(listening) == 4  # a worker and its nanny on each node
    for address, port in [("login", scheduler), *listening]:
        check_a_certificate_is_demanded(address, port)

    ends(processes, job)
    assert re.search(r"ssh -N -L \d+:127.0.0.1:\d+ login", processes.log("job"))
    assert check_result(tmp_path / "out", truth)["cluster"]["workers"] == 2
    assert {path.name for path in (tmp_path / "spill").iterdir()} == {"node1", "node2"}
    check_nothing_is_left(slurm, tmp_path)


def test_cancelled_workers_are_replaced(slurm, processes, with_queued_workers, truth, tmp_path):
    job = with_queued_workers("--interface=eth0")
    reaches(processes, job, "neighbors: done")
    slurm.call("scancel", *slurm.queue())
    ends(processes, job)
    assert "Lost" in processes.log("job")
    check_result(tmp_path / "out", truth)
    check_nothing_is_left(slurm, tmp_path)


def test_ctrl_c_takes_waiting_jobs_off_the_queue(slurm, processes, with_queued_workers, tmp_path):
    job = with_queued_workers("--job-directive=--hold")
    reaches(processes, job, "Waiting")
    assert list(slurm.queue().values()) == ["PENDING"] * 2
    job.send_signal(signal.SIGINT)
    ends(processes, job, 130)
    check_nothing_is_left(slurm, tmp_path)


def test_workers_that_never_start_end_the_job(slurm, processes, with_queued_workers, tmp_path):
    ends(processes, with_queued_workers("--job-directive=--hold", "--wait=3"), 75)
    assert "no workers for 3 s" in processes.log("job")
    check_nothing_is_left(slurm, tmp_path)


def test_a_refusal_by_the_queue_is_one_line(processes, with_queued_workers):
    ends(processes, with_queued_workers("--queue=missing"), 75)
    last = processes.log("job").splitlines()[-1]
    assert "invalid partition" in last.lower() and "#SBATCH" not in last


def test_one_node(processes, sbatch, truth, tmp_path):
    ends(processes, sbatch("slurm-one-node.sbatch"))
    assert check_result(tmp_path / "out", truth)["cluster"]["kind"] == "local"


def test_sbatch_gives_the_exit_code_of_bad_input(processes, sbatch):
    ends(processes, sbatch("slurm-one-node.sbatch", "--key=missing"), 2)


@pytest.mark.parametrize(
    ("options", "workers"),
    [(["--nodes=2"], 2), (["--nodes=2", "--ntasks=4"], 4)],
    ids=["even", "uneven"],
)
def test_one_allocation(slurm, processes, sbatch, truth, tmp_path, options, workers):
    job = sbatch("slurm-allocation.sbatch", options=[*options, "--cpus-per-task=2"])
    reaches(processes, job, "read: ")
    assert len(slurm.queue()) == 1
    check_keys_are_private(tmp_path / "out")
    ends(processes, job)
    cluster = check_result(tmp_path / "out", truth)["cluster"]
    assert cluster == {"kind": "allocation", "workers": workers, "threads": 2 * workers}
    (log,) = (tmp_path / "out/worker-logs").iterdir()
    used = re.findall(r"Start worker at: +tls://([\d.]+)", log.read_text())
    assert set(used) == {node.address for node in slurm.nodes}
    check_nothing_is_left(slurm, tmp_path)


def test_a_cancelled_allocation_resumes(slurm, processes, sbatch, truth, tmp_path):
    size = ["--nodes=2", "--cpus-per-task=1"]
    job = sbatch("slurm-allocation.sbatch", options=size)
    reaches(processes, job, "graph: done")
    slurm.call("scancel", *slurm.queue())  # the signals of a time limit
    assert job.wait(120) != 0
    check_nothing_is_left(slurm, tmp_path)
    ends(processes, sbatch("slurm-allocation.sbatch", options=size))
    assert check_result(tmp_path / "out", truth)["resumed_stages"]
