import json
import subprocess
import sys

import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

COMMAND = [sys.executable, "-c", "from specclust_dask.cli import main; main()"]


def specclust(*arguments, out):
    subprocess.run([*COMMAND, *map(str, arguments), "--out", out], check=True)
    return pd.read_csv(out / "labels.csv", dtype={"id": str}, index_col="id")["cluster"]


def cohort():
    random = np.random.default_rng(0)
    values, truth = make_blobs(300, 6, centers=3, random_state=1)
    values[random.random(300) < 0.3, 4:] = np.nan
    ids = pd.Index([f"{row:03}" for row in range(300)], name="patient_id")
    frame = pd.DataFrame(values * [1, 1000, 0.01, 1, 50, 1], ids, list("abcdef"))
    return frame.assign(sex=random.choice(["f", "m"], 300)), pd.Series(truth, ids)


def test_from_a_table_to_labels_and_a_new_cohort(tmp_path):
    frame, truth = cohort()
    frame[:250].assign(outcome=truth).to_csv(tmp_path / "old.csv")
    frame.iloc[250:, ::-1].to_excel(tmp_path / "new.xlsx")
    options = "--drop", "outcome", "--n-clusters", 3, "--save-model", "--no-report"
    old = specclust("run", tmp_path / "old.csv", *options, out=tmp_path / "old")
    model = tmp_path / "old" / "model.specclust"
    new = specclust("predict", model, tmp_path / "new.xlsx", out=tmp_path / "new")
    assert adjusted_rand_score(truth, pd.concat([old, new])[truth.index]) == 1


def test_a_fused_network_is_saved_with_its_ids(tmp_path):
    frame, truth = cohort()
    frame.iloc[:280, :3].to_csv(tmp_path / "labs.csv")
    frame.iloc[::-1, 3:].to_parquet(tmp_path / "scans.parquet")
    views, options = sorted(tmp_path.iterdir()), ("--n-clusters", 3, "--no-report")
    fused = specclust("run", *views, *options, "--save-graph", out=tmp_path / "fused")
    graph = tmp_path / "fused" / "graph.npz"
    again = specclust("run", graph, *options, "--affinity", "precomputed", out=tmp_path / "again")
    assert adjusted_rand_score(truth, fused[truth.index]) > 0.9
    assert adjusted_rand_score(fused, again[fused.index]) > 0.97


def test_a_compared_column_never_comes_back_from_a_checkpoint(tmp_path):
    frame, truth = cohort()
    frame.assign(outcome=truth).to_csv(tmp_path / "cohort.csv")
    run = "run", tmp_path / "cohort.csv", "--n-clusters", 3, "--no-report", "--overwrite"
    specclust(*run, out=tmp_path / "out")
    specclust(*run, "--compare-with", "outcome", out=tmp_path / "out")
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    mentions = [note for note in summary["diagnostics"]["notes"] if "outcome" in note]
    assert mentions == ["Not used, as asked: 'outcome'."] and not summary["resumed_stages"]

    job = tmp_path / "job.toml"
    job.write_text('[input]\ncompare_with = "outcome"\n')
    compare = "choose-k", tmp_path / "cohort.csv", "--k", "2-3", "--config", job
    log = subprocess.run([*COMMAND, *compare], check=True, capture_output=True, text=True).stderr
    assert "Not used, as asked: 'outcome'." in log
