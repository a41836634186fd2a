"""Each disturbed job must give the labels of an undisturbed one."""

import os
import resource
import signal
import socket
import urllib.request

import numpy as np
import psutil
import pytest
import zarr
from command import (
    QUICK,
    finish,
    labels_in,
    read_until,
    specclust,
    start,
    summary_in,
    survivors,
    write_blobs,
)
from distributed import Client, LocalCluster, SchedulerPlugin, Security

from specclust_dask import SpectralClustering


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    write_blobs(folder / "x.zarr")
    specclust("run", folder / "x.zarr", *QUICK, "--out", folder / "out")
    return folder


@pytest.fixture
def job(undisturbed, tmp_path):
    return ["run", undisturbed / "x.zarr", *QUICK, "--out", tmp_path]


@pytest.fixture
def same_labels(undisturbed, tmp_path):
    return lambda: np.array_equal(labels_in(tmp_path), labels_in(undisturbed / "out"))


def own_cluster(n_workers, **options):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **options,
    )


class AtStages(SchedulerPlugin):
    """Acts once in each stage, on the worker that has just finished one of its tasks."""

    def __init__(self, cluster, stages, action):
        self.cluster, self.left, self.action = cluster, set(stages), action
        cluster.scheduler.add_plugin(self)

    def transition(self, key, start, finish, *args, worker=None, **kwargs):
        stage = str(key[0]).partition("-")[0]
        if finish == "memory" and stage in self.left:
            self.left.remove(stage)
            self.action(
                next(n for n in self.cluster.workers.values() if n.worker_address == worker)
            )


def kill(*nannies):
    for nanny in nannies:
        os.kill(nanny.pid, signal.SIGKILL)


def test_a_worker_is_killed_in_each_stage(job, same_labels):
    with own_cluster(2) as cluster:
        plugin = AtStages(cluster, ["read", "neighbors", "graph", "eigen", "labels", "write"], kill)
        printed = specclust(*job, "--scheduler", cluster.scheduler_address)
    assert not plugin.left and "Lost" in printed
    assert same_labels()


def test_workers_are_added_and_then_all_lost_over_tls(job, same_labels, tmp_path):
    security = Security.temporary()
    (cert := tmp_path / "cert.pem").write_text(security.tls_client_cert)
    (key := tmp_path / "key.pem").write_text(security.tls_client_key)
    with own_cluster(1, security=security) as cluster:
        AtStages(cluster, ["read"], lambda _: cluster.scale(2))
        tls = ["--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]
        everyone = AtStages(
            cluster, ["labels"], lambda _: kill(*(n for n in cluster.workers.values() if n.pid))
        )
        specclust(*job, "--scheduler", cluster.scheduler_address, *tls)
        assert len(cluster.workers) == 2 and not everyone.left
    assert same_labels()


def test_an_estimator_survives_losing_the_rows_it_sent(undisturbed):
    values = zarr.open(undisturbed / "x.zarr")[:]
    model = SpectralClustering(4, block_rows=500, random_state=0)
    with pytest.MonkeyPatch.context() as patch, own_cluster(2) as cluster, Client(cluster):
        patch.setattr("specclust_dask.calls.ONE_BLOCK_ROWS", 0)
        plugin = AtStages(cluster, ["neighbors", "eigen"], kill)
        model.fit(values)
    assert not plugin.left
    np.testing.assert_array_equal(model.labels_, labels_in(undisturbed / "out"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_stopped_job_leaves_no_process_and_resumes(job, same_labels, tmp_path, number):
    process = start(*job, "--workers", 2, start_new_session=True)
    read_until(process, "graph: done")
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    listening = [c for p in family for c in p.net_connections() if c.status == "LISTEN"]
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)  # as Ctrl-C does
    printed = finish(process, -number if number == signal.SIGKILL else 128 + number)
    assert len(family) >= 3 and not survivors(family)
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    assert number == signal.SIGKILL or "Warning" not in printed
    assert not (tmp_path / "summary.json").exists()
    specclust(*job)
    assert "graph" in summary_in(tmp_path)["resumed_stages"]
    assert "neighbors" not in summary_in(tmp_path)["stage_seconds"]
    assert same_labels()


def test_a_full_disk_keeps_the_earlier_result(job, same_labels, tmp_path):
    specclust(*job, "--n-clusters", 3)
    earlier = labels_in(tmp_path)

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    assert "disk is full" in specclust(*job, "--overwrite", code=75, preexec_fn=little_room)
    np.testing.assert_array_equal(labels_in(tmp_path), earlier)
    assert summary_in(tmp_path)["n_clusters"] == 3
    specclust(*job, "--overwrite")
    assert "graph" in summary_in(tmp_path)["resumed_stages"] and same_labels()


def test_a_second_job_is_kept_out_of_the_folder(job, same_labels):
    process = start(*job)
    read_until(process, "Dashboard")
    process.send_signal(signal.SIGSTOP)
    try:
        assert "another job" in specclust(*job, "--seed", 1, "--overwrite", code=75)
    finally:
        process.send_signal(signal.SIGCONT)
    finish(process)
    assert same_labels()


def test_an_unreachable_scheduler_ends_the_job(job):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # reserved, and not listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert "within 1 s" in specclust(*job, "--scheduler", address, "--wait", 1, code=75)


def test_no_workers_end_the_job_at_the_start_or_midway(job):
    with own_cluster(0) as cluster:
        flags = ["--scheduler", cluster.scheduler_address, "--wait", 1]
        assert "no workers for 1 s" in specclust(*job, *flags, code=75)
        cluster.scale(1)
        cluster.wait_for_workers(1)
        AtStages(cluster, ["read"], lambda nanny: cluster.loop.add_callback(nanny.close))
        assert "no workers for 1 s" in specclust(*job, *flags, code=75)


@pytest.fixture(scope="module")
def s3():
    """The environment that points a job at a local S3 server with one bucket."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    urllib.request.urlopen(urllib.request.Request(f"{endpoint}/lab", method="PUT"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "made-up-access-key",
            "AWS_SECRET_ACCESS_KEY": "made-up-secret-key",
            "AWS_EC2_METADATA_DISABLED": "true",
        }.items():
            patch.setenv(name, value)
        import s3fs

        s3fs.S3FileSystem.clear_instance_cache()
        yield s3fs.S3FileSystem(use_listings_cache=False)
        s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def test_input_result_and_checkpoints_on_s3(s3, undisturbed):
    s3.put(str(undisturbed / "x.zarr"), "lab/x.zarr", recursive=True)
    job = ["run", "s3://lab/x.zarr", *QUICK, "--out", "s3://lab/out"]
    printed = specclust(*job, "--n-clusters", 3, "--workers", 2)
    printed += specclust(*job, "--overwrite", "--report")
    assert "graph: done" in printed and "from its checkpoint" in printed
    np.testing.assert_array_equal(labels_in("s3://lab/out"), labels_in(undisturbed / "out"))
    assert "already finished" in specclust(*job)
    written = s3.cat("lab/out/summary.json") + s3.cat("lab/out/report.html")
    assert "made-up" not in printed + written.decode()
    assert not [name for name in s3.find("lab/out") if "staging" in name]


def test_a_lock_on_s3_is_kept_while_its_holder_lives_and_no_longer(s3, monkeypatch):
    from specclust_dask.runtime import lock

    monkeypatch.setattr(lock, "_BEAT_SECONDS", 0.2)
    monkeypatch.setattr(lock, "_LEASE_SECONDS", 1)
    s3.pipe_file("lab/locked/.specclust-lock-1", b"left by a killed job")
    with lock.locked("s3://lab/locked") as confirm:
        with pytest.raises(lock.BusyError), lock.locked("s3://lab/locked"):
            pass
        confirm()
        s3.pipe_file("lab/locked/.specclust-lock-3", b"a successor")
        with pytest.raises(lock.BusyError):
            confirm()
