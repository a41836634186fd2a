"""Stages, checkpoints, the executor and the dashboard page."""

import gc
import json
import time
import urllib.request

import dask.array as da
import numpy as np
import pytest

from specclust_dask import SpectralClustering
from specclust_dask.errors import InputError
from specclust_dask.runtime import archive, workers
from specclust_dask.runtime import run as run_module
from specclust_dask.runtime.checkpoints import Checkpoints
from specclust_dask.runtime.cluster_options import ClusterOptions
from specclust_dask.runtime.clusters import open_cluster
from specclust_dask.runtime.executor import ClusterExecutor, Executor, ThreadExecutor
from specclust_dask.runtime.run import Run, open_run
from specclust_dask.runtime.tasks import Each


def make_run(folder, executor=None, fingerprint="data"):
    executor = executor or Executor()
    return Run(executor, Checkpoints(executor, str(folder), fingerprint, reload=True))


def two_stages(run, computed, scale=2):
    def graph():
        computed.append("graph")
        run.note("a note")
        run.record(recall=0.95)
        return run.executor.map(np.arange, Each([3, 4]))

    def eigen():
        blocks = run.stage("graph", {}, graph)
        computed.append("eigen")
        run.warn("a doubt")
        return {"blocks": blocks.map(np.multiply, scale)}

    value = run.stage("eigen", {"scale": scale}, eigen)
    return np.concatenate(value["blocks"].get()).tolist()


def test_a_checkpoint_spares_its_stage_and_restores_all_that_was_reported(tmp_path):
    computed, first, second = [], make_run(tmp_path), make_run(tmp_path, ThreadExecutor())
    assert two_stages(first, computed) == two_stages(second, computed) == [0, 2, 4, 0, 2, 4, 6]
    assert computed == ["graph", "eigen"]
    expected = {"notes": ["a note"], "warnings": ["a doubt"], "recall": 0.95}
    assert second.diagnostics == first.diagnostics == expected


def test_other_parameters_data_or_versions_are_not_reused(tmp_path, monkeypatch):
    two_stages(make_run(tmp_path), [])
    assert two_stages(make_run(tmp_path), computed := [], scale=3)[1] == 3
    assert computed == ["eigen"]
    two_stages(make_run(tmp_path, fingerprint="other"), computed := [])
    monkeypatch.setattr("specclust_dask.runtime.checkpoints.__version__", "99")
    two_stages(make_run(tmp_path), computed)
    assert computed == ["graph", "eigen"] * 2


@pytest.mark.parametrize("pattern", ["*-1", "index"])
@pytest.mark.parametrize("damage", ["missing", "truncated", "zeroed"])
def test_a_damaged_checkpoint_is_computed_again(tmp_path, pattern, damage):
    expected = two_stages(make_run(tmp_path), [])
    (file,) = tmp_path.glob(f"eigen-*/{pattern}")
    content = file.read_bytes()
    file.unlink()
    if damage != "missing":
        file.write_bytes(content[:-30] + (b"" if damage == "truncated" else bytes(30)))
    assert two_stages(make_run(tmp_path), computed := []) == expected
    assert computed == ["eigen"]


def test_a_checkpoint_lost_while_in_use_is_retried(tmp_path):
    run, attempts = make_run(tmp_path, ThreadExecutor()), []

    def work():
        blocks = run.stage("graph", {}, lambda: run.executor.map(np.arange, Each([3])))
        attempts.append(1)
        if len(attempts) == 1:  # as the replacement of a lost worker would
            (file,) = tmp_path.glob("graph-*/*-0")
            file.unlink()
            index = archive.read(file.parent / "index")
            blocks = run.checkpoints._loading(str(file.parent), index)[0]
        return blocks.get()[0].tolist()

    assert run.retrying(work) == [0, 1, 2]
    assert len(attempts) == 2


def task_names(client):
    return client.run_on_scheduler(lambda dask_scheduler: list(map(str, dask_scheduler.tasks)))


def eventually(condition):
    for _ in range(100):
        if condition():
            return True
        time.sleep(0.05)
    return False


def test_save_points_cut_the_history_of_a_solve(client, tmp_path, monkeypatch):
    monkeypatch.setattr(run_module, "SAVE_POINT_SECONDS", 0)
    run = make_run(tmp_path, ClusterExecutor(client))

    def solve():
        blocks = run.executor.map(np.ones, Each([2, 2]))
        for _ in range(4):
            run._save_seconds = 0
            blocks = run.save_point(blocks.map(np.multiply, 2))
        run.executor.wait(blocks.refs)
        assert eventually(lambda: all("load_block" in name for name in task_names(client)))
        assert len(list(tmp_path.glob("solve-*"))) == 2
        return blocks

    assert run.stage("eigen", {}, solve).get()[1].tolist() == [16, 16]
    assert not list(tmp_path.glob("solve-*"))


def test_temporary_scratch_lasts_as_long_as_a_lazy_result(client, tmp_path):
    with open_run(False, str(tmp_path)) as run:
        blocks = run.stage("labels", {}, lambda: run.executor.map(np.arange, Each([3])))
        lazy = run.executor.delayed(blocks[0])
    run = blocks = None
    with open_run(False, str(tmp_path)):
        pass
    assert len(list(tmp_path.glob("*/labels-*"))) == 1
    assert lazy.compute().tolist() == [0, 1, 2]
    del lazy
    gc.collect()
    assert eventually(lambda: not task_names(client))
    with open_run(False, str(tmp_path)):
        pass
    assert not list(tmp_path.iterdir())


def test_the_page_and_spans_reach_a_users_scheduler(client):
    with open_run(False) as run:
        two_stages(run, [])
        run.record(residuals=[0.1, float("nan")])
    page = client.dashboard_link.replace("status", "specclust")

    def state():
        return json.load(urllib.request.urlopen(f"{page}.json"))

    assert eventually(lambda: state().get("outcome") == "finished")
    assert [stage["name"] for stage in state()["stages"]] == ["graph", "eigen"]
    assert (state()["recall"], state()["residuals"]) == (0.95, [0.1, None])
    assert b"Eigenvalues" in urllib.request.urlopen(page).read()
    assert b'href="specclust"' in urllib.request.urlopen(client.dashboard_link).read()
    spans = client.run_on_scheduler(
        lambda dask_scheduler: list(dask_scheduler.extensions["spans"].spans_search_by_name)
    )
    assert {("specclust", "graph"), ("specclust", "eigen")} <= set(spans)


def test_workers_of_another_version_are_refused(client, monkeypatch):
    monkeypatch.setattr(workers, "__version__", "99")
    with pytest.raises(InputError, match="this is version 99"), open_run(False):
        pass


def test_dasks_own_pages_start_with_the_first_visitor():
    from bokeh.client import pull_session

    with open_cluster(ClusterOptions(dashboard_port=0), None) as client:
        Run(ClusterExecutor(client))
        status = f"http://127.0.0.1:{client.cluster.scheduler.http_server.port}/status"
        assert b'href="specclust"' in urllib.request.urlopen(status).read()
        with pull_session(url=status) as session:
            assert session.document.roots


def test_graphs_sent_in_pieces_give_the_same_labels(client, monkeypatch):
    X = np.random.default_rng(0).normal(size=(900, 3)) + 4 * np.eye(3).repeat(300, axis=0)
    model, sizes = SpectralClustering(3, block_rows=150), []
    expected = model.fit_predict(X)

    def counted(self, graph, keys, places, run=ClusterExecutor._run):
        sizes.append(len(places))
        return run(self, graph, keys, places)

    monkeypatch.setattr(ClusterExecutor, "most_recorded", 17)
    monkeypatch.setattr(ClusterExecutor, "_run", counted)
    assert np.array_equal(model.fit_predict(da.from_array(X)).compute(), expected)
    assert max(sizes) == 17
