import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr
from command import COMMAND, QUICK, labels_in, specclust, summary_in, write_blobs
from sklearn.metrics import adjusted_rand_score

from specclust_dask import SpectralClustering
from specclust_dask.cli.job_file import read_job_file
from specclust_dask.errors import InputError
from specclust_dask.inputs import fingerprint
from specclust_dask.outputs.store_folder import ResultFolder, job_key
from specclust_dask.runtime import storage
from specclust_dask.runtime.batch import queue_arguments
from specclust_dask.runtime.cluster_options import ClusterOptions

JOBS = Path(__file__).parents[1] / "jobs"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """An input, its true groups, a finished result, and what that run printed."""
    folder = tmp_path_factory.mktemp("cli")
    truth = write_blobs(folder / "x.zarr")
    flags = ["--out", folder / "out", "--save-model", "--save-graph", "--report"]
    return (
        folder / "x.zarr",
        truth,
        folder / "out",
        specclust("run", folder / "x.zarr", *QUICK, *flags),
    )


@pytest.fixture
def out(first, tmp_path):
    return shutil.copytree(first[2], tmp_path / "out")


def test_a_run_gives_what_the_estimator_gives(first):
    data, truth, out, printed = first
    model = SpectralClustering(4, block_rows=500, random_state=0).fit(zarr.open(data)[:])
    store, summary = zarr.open_group(out / "result.zarr", mode="r"), summary_in(out)
    for name in ("labels", "embedding", "eigenvalues", "confidence"):
        np.testing.assert_array_equal(store[name][:], getattr(model, f"{name}_"))
    assert adjusted_rand_score(truth, labels_in(out)) > 0.9
    assert (sp.load_npz(out / "graph.npz") != model.affinity_matrix_).nnz == 0
    assert (summary["format_version"], summary["parameters"]["n_clusters"]) == (1, 4)
    assert {"neighbors", "graph", "eigen", "labels", "report"} <= set(summary["stage_seconds"])
    assert "Dashboard: http://127.0.0.1:" in printed and "Warning" not in printed
    for private in [out / "model.specclust", out / "checkpoints", *out.glob("checkpoints/*/*")]:
        assert private.stat().st_mode & 0o077 == 0


def test_the_same_job_is_not_run_again_and_another_is_refused(first, out):
    before = (out / "summary.json").read_bytes()
    assert "already finished" in specclust("run", first[0], *QUICK, "--out", out, "--threads", 1)
    assert "--overwrite" in specclust("run", first[0], *QUICK, "--out", out, "--seed", 1, code=2)
    assert (out / "summary.json").read_bytes() == before


def test_overwrite_replaces_our_files_only_and_reuses_the_graph(first, out):
    (out / "notes.txt").write_text("mine")
    specclust("run", first[0], *QUICK, "--out", out, "--n-clusters", 3, "--overwrite")
    summary = summary_in(out)
    assert summary["resumed_stages"] == ["graph"] and "neighbors" not in summary["stage_seconds"]
    assert summary["diagnostics"]["recall"] == summary_in(first[2])["diagnostics"]["recall"]
    assert labels_in(out).max() == 2
    visible = {path.name for path in out.glob("[!.]*")}
    assert visible == {"notes.txt", "result.zarr", "summary.json", "checkpoints"}


def test_a_failed_overwrite_keeps_the_result(first, out, tmp_path):
    values = zarr.open(first[0])[:]
    values[700, 2] = np.nan
    zarr.create_array(tmp_path / "x.zarr", data=values)
    printed = specclust("run", tmp_path / "x.zarr", *QUICK, "--out", out, "--overwrite", code=2)
    assert "700" in printed.splitlines()[-1]
    assert summary_in(out) == summary_in(first[2])
    np.testing.assert_array_equal(labels_in(out), labels_in(first[2]))


def test_files_of_others_and_the_input_are_never_replaced(out):
    (out / "labels.csv").write_text("mine")
    with pytest.raises(InputError, match="not written by specclust"):
        ResultFolder(str(out), []).check("job", ["labels.csv"], overwrite=True)
    with pytest.raises(InputError, match="its own input"):
        ResultFolder(str(out), [f"{out}/result.zarr/embedding"]).check("job", [], overwrite=True)


def test_a_newer_result_is_refused_by_name(out):
    (out / "summary.json").write_text(json.dumps(summary_in(out) | {"format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        ResultFolder(str(out), []).check("job", [], overwrite=True)


@pytest.mark.parametrize("moves", [0, 1, 2])
def test_publishing_that_is_cut_short_never_looks_finished(out, monkeypatch, moves):
    files, allowed = ["report.html", "labels.csv"], iter(range(moves))
    job = job_key(["new"], "0.0.1")

    def publish(overwrite):
        folder = ResultFolder(str(out), [])
        with folder.writing(job, files, overwrite):
            for name in files:
                Path(folder.staged(name)).write_text("new")
            folder.publish({"versions": {"specclust_dask": "0.0.1"}}, [job], files, {})

    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(storage, "move", lambda *paths: (next(allowed), os.replace(*paths)))
        publish(overwrite=True)
    assert not (out / "summary.json").exists()
    publish(overwrite=False)
    assert ResultFolder(str(out), []).has(["new"], {})  # though another version wrote it
    assert not ResultFolder(str(out), []).has(["other"], {})


@pytest.mark.parametrize("content_bytes", [0, 2**29])
def test_changed_data_has_another_fingerprint(tmp_path, monkeypatch, content_bytes):
    monkeypatch.setattr(fingerprint, "_CONTENT_BYTES", content_bytes)
    (file := tmp_path / "chunk").write_bytes(b"1234")
    before, times = fingerprint.fingerprint([str(tmp_path)]), file.stat()
    assert fingerprint.fingerprint([str(tmp_path)]) == before
    while file.stat().st_ctime_ns == times.st_ctime_ns:
        file.write_bytes(b"1235")
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert fingerprint.fingerprint([str(tmp_path)]) != before


def test_predict_labels_new_rows(first, tmp_path):
    truth = write_blobs(tmp_path / "new.zarr", seed=1)
    specclust("predict", first[2], tmp_path / "new.zarr", "--out", tmp_path / "new")
    both = np.concatenate([labels_in(first[2]), labels_in(tmp_path / "new")])
    assert adjusted_rand_score(np.concatenate([first[1], truth]), both) > 0.9


def test_choose_k_and_the_sweep_print_tables(first, tmp_path):
    printed = specclust("choose-k", first[0], "--k", "2-5", "--labels", tmp_path / "k.csv")
    assert "Best first: k = 4" in printed
    assert adjusted_rand_score(first[1], pd.read_csv(tmp_path / "k.csv")["k4"]) > 0.9
    flags = ["--n-clusters", 4, "--values", "10,20", "--json"]
    table, _ = json.JSONDecoder().raw_decode(specclust("sweep-neighbors", first[0], *flags))
    assert [row["n_neighbors"] for row in table] == [10, 20] and table[1]["agreement"] > 0.9


def test_write_back_leaves_the_job_finished(first, tmp_path):
    import anndata

    cells = anndata.AnnData(obsm={"X_pca": zarr.open(first[0])[:]}, shape=(1501, 0))
    cells.write_h5ad(tmp_path / "a.h5ad")
    command = ["run", tmp_path / "a.h5ad", *QUICK, "--out", tmp_path / "out", "--write-back"]
    specclust(*command)
    written = anndata.read_h5ad(tmp_path / "a.h5ad").obs["specclust"].astype(int)
    assert written.tolist() == pd.read_csv(tmp_path / "out/labels.csv")["cluster"].tolist()
    assert "already finished" in specclust(*command)


@pytest.mark.parametrize(
    "flags, cause",
    [
        ([], "--n-clusters"),
        (["--n-clusters", "0"], "n_clusters must be"),
        ([*QUICK, "--eigen-solver", "nystrum"], "did you mean 'nystrom'"),
        ([*QUICK, "--workers", "0"], "--workers"),
        ([*QUICK, "--memory-limit", "lots"], "--memory-limit"),
        ([*QUICK, "--memory-limit", "50MB"], "cannot fit"),
        ([*QUICK, "--queue", "long"], "does not apply"),
        ([*QUICK, "missing.zarr"], "does not exist"),
    ],
)
def test_bad_input_gets_one_line(first, tmp_path, flags, cause):
    (line,) = specclust("run", first[0], "--out", tmp_path / "o", *flags, code=2).splitlines()
    assert cause in line


def test_a_job_file_runs_and_flags_override_it(tmp_path):
    from sklearn.datasets import load_digits

    zarr.save(tmp_path / "digits.zarr", load_digits().data)
    command = ["run", "--config", JOBS / "digits.toml", "--n-clusters", 9, "--no-report"]
    assert "1,797 by 64" in specclust(*command, "--dry-run", cwd=tmp_path)
    assert not (tmp_path / "out").exists()
    specclust(*command, cwd=tmp_path)
    assert labels_in(tmp_path / "out/digits").max() == 8


@pytest.mark.parametrize("path", sorted(JOBS.glob("*.toml")), ids=lambda path: path.name)
def test_the_shipped_job_files_are_valid(first, path, tmp_path):
    assert "Memory per worker" in specclust(
        "run", first[0], "--config", path, "--dry-run", cwd=tmp_path
    )


@pytest.mark.parametrize(
    "text, cause",
    [
        ("[parameters]\nn_neighbours = 5", "did you mean 'n_neighbors'"),
        ("[input]\nn_clusters = 5", r"belongs in \[parameters\]"),
        ("n_clusters = 5", r"belongs in \[parameters\]"),
        ("[ouput]\nout = 'x'", "did you mean 'output'"),
        ("[parameters]\nn_clusters = [2, 3]", "one value"),
        ("version = 2", "version 2"),
        ("[input", "cannot read"),
    ],
)
def test_a_wrong_job_file_is_explained(tmp_path, text, cause):
    (tmp_path / "job.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_job_file(tmp_path / "job.toml")


@pytest.mark.parametrize(
    "kind, mark", [("slurm", "#SBATCH"), ("pbs", "#PBS"), ("lsf", "#BSUB"), ("sge", "#$")]
)
def test_each_queue_gets_its_job_script(kind, mark):
    options = ClusterOptions(
        kind, workers=2, threads=3, memory_limit="4GB", queue="long", account="lab"
    )
    cluster, arguments = queue_arguments(options)
    script = cluster.job_cls("tls://127.0.0.1:1", name="0", **arguments).job_script()
    directives = " ".join(line for line in script.splitlines() if line.startswith(mark))
    assert "long" in directives and "lab" in directives
    assert "--nthreads 3" in script and "--dashboard-address 127.0.0.1:0" in script


def test_a_terminal_gets_a_live_display(first, tmp_path):
    screen, terminal = pty.openpty()
    command = [*COMMAND, "run", first[0], *QUICK, "--out", tmp_path]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError):  # how a closed terminal ends
            while chunk := os.read(screen, 4096):
                shown += chunk
    assert process.returncode == 0 and b"\x1b[" in shown and b"eigen: done" in shown


def test_a_plain_run_imports_no_heavy_library(first, tmp_path):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "run", first[0], *QUICK]
    report = subprocess.run(
        [*command, "--out", tmp_path], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in report.stderr.splitlines()}
    assert "numba" in imported
    assert not imported & {"sklearn", "pandas", "bokeh", "matplotlib", "dask.array"}
