import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import Client
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from specclust_dask import SpectralClustering
from specclust_dask.errors import InputError
from specclust_dask.graph import fusion_dense, fusion_sparse
from specclust_dask.inputs.dataset import InputOptions
from specclust_dask.inputs.tables import open_table
from specclust_dask.inputs.views import open_views

METHODS = ["auto", "sparse_snf", "snf"]


def make_views(n_rows=240, widths=(8, 12, 20), seed=0):
    random = np.random.default_rng(seed)
    truth = pd.Series(np.arange(n_rows) % 3, [f"{row:04}" for row in range(n_rows)])
    views = [
        pd.DataFrame(
            2 * random.normal(size=(3, width))[truth] + random.normal(size=(n_rows, width)),
            truth.index,
        )
        for width in widths
    ]
    return views, truth


def join(*frames, **options):
    return open_views(dict(zip("abc", frames, strict=False)), InputOptions(**options), open_table)


def cohort_of(views):
    return pd.concat([view.index.to_series() for view in views]).unique()


def test_views_are_joined_by_id_and_mismatches_listed():
    first = pd.DataFrame({"id": ["007", "7", "x"], "u": [1.5, 2.5, 3.5], "arm": list("aab")})
    second = pd.DataFrame({"ID": ["new", "x", "007", "7"], "v": [4.5, 5.5, 6.5, np.nan]})
    dataset = join(first, second, compare_with="arm")
    assert list(dataset.row_names.values) == ["007", "7", "x", "new"]
    assert [list(view.rows) for view in dataset.values] == [[0, 1, 2], [3, 2, 0]]
    assert list(dataset.comparison.values) == ["a", "a", "b", ""]
    assert "1 patient(s) are not in 'a', and are kept: 'new'." in dataset.notes
    assert "1 patient(s) are not in 'b', and are kept: '7'." in dataset.notes
    assert list(join(first, second, subset="arm=a").row_names.values) == ["007", "7"]
    classes = second.rename(columns={"v": "subtype"})
    assert join(first, classes, compare_with="subtype").n_rows == 3


def test_views_that_cannot_be_joined():
    (first, second, _), _ = make_views(30)
    with pytest.raises(InputError, match="more than one row for the IDs '0000'"):
        join(first, pd.concat([second, second[:1]]))
    with pytest.raises(InputError, match="shares 0 of its 30 IDs"):
        join(first, second.rename(index="P{}".format))
    with pytest.raises(InputError, match="'b' has no IDs"):
        join(first, second.reset_index(drop=True))
    with pytest.raises(InputError, match="same number of rows"):
        join(first.reset_index(drop=True), second[:20].reset_index(drop=True))
    with pytest.raises(InputError, match="no view has a column 'outcome'"):
        join(first, second, drop=("outcome",))


def published_fusion(matrices):
    def normalize(matrix):
        off = matrix - np.diag(np.diag(matrix))
        scaled = off / off.sum(axis=1)[:, None] / 2 + np.eye(len(off)) / 2
        return (scaled + scaled.T) / 2

    networks = [normalize(matrix) for matrix in matrices]
    steps = [np.where(p >= np.sort(p, axis=1)[:, [-20]], p, 0) for p in networks]
    steps = [step / step.sum(axis=1)[:, None] for step in steps]
    for _ in range(20):
        networks = [
            normalize(step @ np.mean(networks[:view] + networks[view + 1 :], axis=0) @ step.T)
            for view, step in enumerate(steps)
        ]
    return normalize(np.mean(networks, axis=0))


def test_dense_fusion_is_the_published_one():
    matrices = [np.exp(-cdist(view, view) / 3) for view in make_views(90)[0]]
    expected = published_fusion(matrices)
    np.testing.assert_allclose(fusion_dense.fuse(matrices), expected, rtol=1e-9, atol=1e-15)
    model = SpectralClustering(3, affinity="precomputed", fusion="snf").fit(matrices)
    np.testing.assert_allclose(sp.csr_array(model.affinity_matrix_).toarray(), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_strongest_products_match_a_dense_product(seed):
    left, right = (sp.random_array((60, 60), density=0.08, rng=seed + n).tocsr() for n in (0, 9))
    product = (left @ right).toarray()
    expected = np.where(product >= np.sort(product, axis=1)[:, [-7]], product, 0)
    found = fusion_sparse.strongest_products(left, right, 7)
    np.testing.assert_allclose(found.toarray(), expected, rtol=1e-5)


@pytest.mark.parametrize("fusion", METHODS)
def test_patients_who_lack_an_assay_join_their_class(fusion):
    views, truth = make_views()
    views = [views[0][:180], views[1][60:].sample(frac=1, random_state=0), views[2][::2]]
    model = SpectralClustering(3, fusion=fusion).fit(views)
    assert adjusted_rand_score(truth[cohort_of(views)], model.labels_) > 0.97
    again = SpectralClustering(3, affinity="precomputed").fit(model.affinity_matrix_)
    assert adjusted_rand_score(model.labels_, again.labels_) > 0.97


def test_a_wide_view_of_noise_does_not_hide_a_good_one():
    (good,), truth = make_views(widths=(10,))
    noise = 100 * np.random.default_rng(1).normal(size=(len(good), 5000))
    labels = SpectralClustering(3).fit([good.to_numpy(), noise]).labels_
    assert adjusted_rand_score(truth, labels) == 1


def test_a_fused_model_labels_a_new_cohort():
    views, truth = make_views(360)
    old, new = ({f"assay {n}": v[rows] for n, v in enumerate(views)} for rows in np.s_[:240, 240:])
    model = SpectralClustering(3).fit(old)
    for cohort in (new, {"assay 2": new["assay 2"], "assay 0": new["assay 0"]}):
        assert adjusted_rand_score(truth, [*model.labels_, *model.predict(cohort)]) == 1
    with pytest.raises(InputError, match="fitted to the views"):
        model.predict(new["assay 0"])


@pytest.mark.parametrize("fusion", METHODS[:2])
def test_many_blocks_give_the_same_labels_on_a_cluster(cluster, fusion):
    views, truth = make_views(21_000, (4, 6, 8)) if fusion == "auto" else make_views(900)
    views[1] = views[1].sample(frac=0.7, random_state=0)
    model = SpectralClustering(3, fusion=fusion, block_rows=len(truth) // 3)
    labels = model.fit_predict(views)
    assert adjusted_rand_score(truth, labels) > 0.99
    if fusion == "sparse_snf":  # a small input in memory would not go to the cluster
        views = [da.from_array(view.to_numpy()) for view in make_views(900)[0]]
        labels = np.asarray(model.fit_predict(views))
    with Client(cluster):
        np.testing.assert_array_equal(model.fit_predict(views), labels)
