import re
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.source import MemorySource, SlicedSource
from specclust_dask.inputs.views import View
from specclust_dask.outputs import charts
from specclust_dask.outputs.markers import effect_sizes, find_markers
from specclust_dask.outputs.report import write_report
from specclust_dask.outputs.report_sample import count_pairs, draw_sample
from specclust_dask.outputs.result import Result
from specclust_dask.runtime.executor import ClusterExecutor, Executor, ThreadExecutor
from specclust_dask.runtime.run import Run

MARKUP = '<script>alert("x")</script>'


def result_of(labels, executor=None, **diagnostics):
    """Rows of a cluster coincide in the embedding, as they do when it is a component."""
    labels, executor = np.asarray(labels, np.int32), executor or Executor()
    k = int(labels.max()) + 1
    embedding = np.random.default_rng(0).normal(size=(k, min(k, 20))).astype("f4")[labels]
    bounds = MemorySource(labels).bounds()
    parts = (MemorySource(a).blocks(executor, bounds) for a in (labels, labels * 0.0, embedding))
    sizes = np.bincount(labels[labels >= 0]).tolist()
    diagnostics = {"notes": [], "warnings": [], "cluster_sizes": sizes, **diagnostics}
    return Result(bounds, *parts, np.zeros(embedding.shape[1]), k, diagnostics)


def sample_of(labels, executor=None):
    result = result_of(labels, executor)
    return draw_sample(result.labels, result.embedding, result.bounds, np.bincount(labels))


def features(values, kind="features", **more):
    return Dataset(MemorySource(values), kind, values.shape[0], True, **more)


class Page(HTMLParser):
    def __init__(self, result, dataset, folder, summary=None):
        super().__init__()
        self.tags, self.attributes, self.text = Counter(), set(), ""
        path = folder / "report.html"
        write_report(result, dataset, summary or {}, Run(result.labels.executor), path)
        self.source = path.read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data + " "


def test_page_shows_everything_and_names_stay_text(tmp_path):
    labels = np.arange(300) % 3
    table = pd.DataFrame({MARKUP: (labels == 1) * 1.0, "arm": np.where(labels == 2, "<b>", "a")})
    batch = np.array([MARKUP, "", "Zoë"], object)[np.where(np.arange(300) < 30, 0, labels)]
    result = result_of(
        labels,
        notes=[MARKUP],
        warnings=[f"Odd column {MARKUP}"],
        conductance=[0.01, 0.02, 0.45],
        recall=0.934,
        n_connected_components=2,
        component_sizes=[200, 100],
        converged=False,
        residuals=[0.0, 1e-4, 2e-3],
        spectrum=[0, 0, 0.01, 0.4],
        k_evidence=[{"k": 2, "eigengap": 0.01}, {"k": 3, "eigengap": 0.39}],
    )
    dataset = Dataset(table, "table", 300, True, comparison=MemorySource(batch))
    summary = {"parameters": {"input": MARKUP}, "stage_seconds": {"eigen": 1.25}}
    page = Page(result, dataset, tmp_path, summary)
    assert page.tags["svg"] == 8
    assert not {"script", "b", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes and "url(" not in page.source
    agreement = adjusted_rand_score(batch[batch != ""], labels[batch != ""])
    for text in (
        f"Odd column {MARKUP}",
        f"{MARKUP} (+20.0)",
        "links of cluster 2 lead",
        "93.4%",
        "200, 100 rows",
        "not converged",
        "1.25 s",
        "Zoë",
        "(missing)",
        f"Rand index is {agreement:.2f}",
    ):
        assert text in page.text


@pytest.mark.parametrize("labels", [[0], [0, 1], [0] * 50, range(30)])
@pytest.mark.parametrize("n_columns", [1, 2, 3])
def test_tiny_and_constant_inputs(labels, n_columns, tmp_path):
    page = Page(result_of(labels), features(np.ones((len(labels), n_columns))), tmp_path)
    assert page.source.count("h0") >= len(labels)
    assert not re.search(r"\b(nan|inf)\b", page.source)


def test_page_stays_small_with_many_clusters_and_values(tmp_path):
    rng = np.random.default_rng(0)
    labels = np.arange(30_000) % 1000
    names = MemorySource(np.arange(30_000).astype(str).astype(object))
    dataset = features(rng.normal(size=(30_000, 60)), comparison=names)
    page = Page(result_of(labels, conductance=[0.1] * 1000), dataset, tmp_path)
    assert len(page.source) < 2e6 and "(others)" in page.text and "Rand" not in page.text


@pytest.mark.parametrize("seed", range(5))
def test_sample_holds_every_cluster(seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(200), np.r_[100_000, rng.integers(1, 60, 199)])
    labels = rng.permutation(labels) if seed % 2 else labels
    sample = sample_of(labels)
    np.testing.assert_array_equal(labels[sample.rows], sample.labels)
    shown = sample.rows[sample.rank < 1]
    assert len(set(labels[shown])) == 200 and len(shown) < 3000
    embedding = np.vstack(result_of(labels).embedding.get())
    np.testing.assert_array_equal(sample.embedding, embedding[shown])


def test_twenty_clusters_lie_apart():
    labels = np.repeat(np.arange(20), np.geomspace(3000, 100, 20).astype(int))
    chart = charts.picture(sample_of(labels), None, Executor())
    learnt = KNeighborsClassifier().fit(chart.points[::2], chart.labels[::2])
    assert learnt.score(chart.points[1::2], chart.labels[1::2]) > 0.99


def test_two_columns_are_drawn_as_they_are():
    values = np.random.default_rng(0).normal(size=(200, 2))
    table = Dataset(pd.DataFrame(values), "table", 200, True, column_names=["age", "dose"])
    for dataset in (features(values), features(sp.csr_array(values)), table):
        chart = charts.picture(sample_of(np.arange(200) % 2), dataset, Executor())
        np.testing.assert_array_equal(chart.points, values)
    assert (chart.x_label, chart.y_label) == ("age", "dose")


def test_effect_sizes_are_cohens_d():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, 500)
    values = rng.poisson(1 + labels[:, None] * np.arange(4) / 3).astype(float)
    expected = [
        (inside.mean(0) - outside.mean(0)) / np.sqrt((inside.var(0) + outside.var(0)) / 2)
        for inside, outside in ((values[labels == c], values[labels != c]) for c in range(3))
    ]
    for form in (values, values + 1e9, sp.csr_array(values)):
        found = effect_sizes(form, labels, np.bincount(labels))
        np.testing.assert_allclose(found, expected, rtol=0.01)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_markers_read_a_small_part_of_a_stored_input(is_sorted):
    labels = np.repeat(np.arange(4), [150_000, 40_000, 9_900, 100])
    labels = labels if is_sorted else np.random.default_rng(0).permutation(labels)

    class Stored:
        shape = (200_000, 5000)
        rows_read = 0

        def __getitem__(self, span):
            self.rows_read += span.stop - span.start
            return np.eye(4, 5000, dtype=np.int8)[labels[span]]

    stored = Stored()
    dataset = Dataset(SlicedSource(stored), "features", 200_000, False)
    markers = find_markers(dataset, sample_of(labels), ThreadExecutor())
    assert [row.argmax() for row in markers.effects] == [0, 1, 2, 3]
    assert stored.rows_read < 20_000


def test_same_page_on_a_cluster(client, tmp_path):
    rng = np.random.default_rng(0)
    labels, batch = rng.integers(0, 4, 50_000), rng.choice(["a", "b"], 50_000).astype(object)
    values = rng.normal(size=(50_000, 3)) + labels[:, None]
    dataset = Dataset(SlicedSource(values), "features", 50_000, False)
    dataset.comparison = MemorySource(batch)
    remote = result_of(labels, ClusterExecutor(client))
    assert (
        Page(remote, dataset, tmp_path).source == Page(result_of(labels), dataset, tmp_path).source
    )
    pairs = count_pairs(
        remote.labels, dataset.comparison.blocks(remote.labels.executor, remote.bounds)
    )
    found = charts.cross_counts(pairs, 4)
    np.testing.assert_array_equal(found[1], pd.crosstab(labels, batch)[found[0]])


def test_markers_of_views_that_are_shuffled_and_lack_rows():
    labels, rows = np.arange(90) % 3, np.random.default_rng(0).permutation(90)[:60]
    frame = pd.DataFrame({"flat": 1.0, "high in 2": (labels[rows] == 2) * 1.0})
    view = View(frame, "table", 60, True, name="protein", rows=rows)
    markers = find_markers(Dataset([view], "views", 90, True), sample_of(labels), Executor())
    assert [markers.names[column] for column in markers.best[2]] == ["protein: high in 2"]
    assert markers.effects[2, 1] == pytest.approx(20)
