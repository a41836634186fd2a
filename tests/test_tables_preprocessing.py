import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore
from sklearn.datasets import load_digits, make_blobs
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import InputOptions
from specclust_dask.inputs.tables import open_table
from specclust_dask.preprocess.tables import fit_table
from specclust_dask.runtime.executor import Executor
from specclust_dask.runtime.run import Run
from specclust_dask.settings import Settings


def fit(table, preprocess="auto", **options):
    run = Run(Executor())
    dataset = open_table(table, InputOptions(**options))
    source, transform = fit_table(dataset, Settings(preprocess=preprocess), run)
    return np.concatenate(source.parts.get()), transform, "\n".join(run.diagnostics["notes"])


def apply(transform, table, run=None):
    source = transform.apply(open_table(table, InputOptions()), run or Run(Executor()))
    return np.concatenate(source.parts.get())


@pytest.fixture
def cohort():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "site": random.choice(["north", "south", "east"], 120),
            "age": random.normal(60, 10, 120),
            "platelets": random.normal(250_000, 50_000, 120),
            "smoker": random.random(120) < 0.3,
            "seen": pd.date_range("2020-01-01", periods=120).astype(str),
            "ward": "A",
        }
    )
    frame.loc[::7, "age"] = np.nan
    frame.loc[::9, "site"] = None
    return frame


def test_mixed_columns_are_scaled_filled_and_reported(cohort):
    features, transform, notes = fit(cohort)
    assert (transform.numbers, transform.categories) == (["age", "platelets", "smoker"], ["site"])
    np.testing.assert_allclose(features[:, 1], zscore(cohort["platelets"]), atol=1e-6)
    assert np.isin(features[::7, 0], np.delete(features[:, 0], np.s_[::7])).all()
    assert ((features[:, 3:] > 0).sum(axis=1) == 1).all()
    for said in ("dates: 'seen'", "constant: 'ward'", "'age' (18)", "'site' (14)"):
        assert said in notes


def test_units_letter_case_and_order_do_not_matter(cohort):
    features, transform, _ = fit(cohort)
    other = cohort.assign(platelets=cohort["platelets"] / 1000, site=cohort["site"].str.upper())
    np.testing.assert_allclose(fit(other)[0], features, atol=1e-5)
    turned = cohort.iloc[::-1, ::-1].rename(columns=str.upper).assign(outcome="unknown")
    np.testing.assert_array_equal(apply(transform, turned), features[::-1])
    np.testing.assert_array_equal(apply(transform, cohort[:1]), features[:1])


def test_a_new_cohort_that_differs_is_reported(cohort):
    _, transform, _ = fit(cohort)
    with pytest.raises(InputError, match="lacks columns that the model uses: 'age'"):
        apply(transform, cohort.drop(columns="age"))
    run = Run(Executor())
    assert np.isfinite(apply(transform, cohort.assign(site="west"), run)).all()
    assert "'west'" in run.diagnostics["warnings"][0]


@pytest.mark.parametrize("word", ["high", "<0.5", "#DIV/0!", "inf"])
def test_a_stray_word_is_located(tmp_path, word):
    rows = [f"{row % 9}.5,{word if row == 700 else row % 13}" for row in range(900)]
    (tmp_path / "t.csv").write_text("\n".join(["age,dose", "", " ", *rows]))
    with pytest.raises(InputError, match=f"row 704, column 'dose' holds '{word}'"):
        fit(tmp_path / "t.csv")
    assert fit(tmp_path / "t.csv", drop=("dose",))[1].numbers == ["age"]
    assert fit(tmp_path / "t.csv", categorical=("dose",))[1].categories == ["dose"]


def test_an_ambiguous_number_is_not_guessed(tmp_path):
    (tmp_path / "t.csv").write_text("a;b\n1,234;2\n2,345;3\n1,234;1\n")
    with pytest.raises(InputError, match="'1,234', and the file does not show"):
        fit(tmp_path / "t.csv")


def test_columns_in_one_unit_are_left_alone():
    pixels = load_digits().data
    components = PCA(20).fit_transform(pixels)
    for frame in (
        pd.DataFrame(pixels),
        pd.DataFrame(components),
        pd.DataFrame(components[:300]),
        pd.DataFrame(components[:, :3] * [100, 10, 1], columns=["size", "shape", "tilt"]),
        pd.DataFrame(components[:, :2] * [100, 1] + 5, columns=["PC_1", "PC_2"]),
        pd.DataFrame(components[:, :2] * [1, 4] + 5, columns=["x", "y"]),
    ):
        np.testing.assert_array_equal(fit(frame)[0], frame)
    mixed = pd.DataFrame(components[:, :3] * [1, 1000, 1] + 5, columns=["x1", "x2", "x3"])
    np.testing.assert_allclose(fit(mixed)[0], zscore(mixed), atol=1e-5)


def test_a_category_counts_fully_only_if_it_goes_with_other_columns():
    random = np.random.default_rng(0)
    values, truth = make_blobs(2000, 2, centers=[[0, 0], [8, 0], [4, 7]], random_state=0)
    frame = pd.DataFrame(values, columns=["height", "dose"])
    frame["subtype"], frame["site"] = np.array(list("abc"))[truth], random.choice(list("uv"), 2000)
    _, transform, notes = fit(frame)
    assert transform.steps == [1, 0.2]
    assert "little to do with the rest: 'site'" in notes
    frame[["height", "dose"]] = random.normal(size=(2000, 2))
    assert fit(frame)[1].steps == [1, 1]


def test_a_typo_does_not_flatten_its_column(cohort):
    cohort.loc[1, "platelets"] *= 1000
    assert fit(cohort)[0][2:, 1].std() > 0.7


def test_none_takes_values_as_given(cohort):
    numbers = cohort[["platelets", "smoker"]]
    np.testing.assert_array_equal(fit(numbers, "none")[0], numbers.astype(float))
    with pytest.raises(InputError, match="row 0, column 'age'"):
        fit(cohort[["age", "platelets"]], "none")


@pytest.mark.parametrize("n_rows", [600, 20_000])
def test_rows_with_the_same_gaps_do_not_gather(n_rows):
    values, truth = make_blobs(n_rows, 12, centers=3, random_state=0)
    lacks = np.random.default_rng(0).random(n_rows) < 0.3
    values[lacks, 5:] = np.nan
    features = fit(pd.DataFrame(values, columns=list("abcdefghijkl")))[0]
    rows = np.flatnonzero(lacks)[:500]
    neighbors = NearestNeighbors(n_neighbors=16).fit(features).kneighbors(features[rows])[1][:, 1:]
    assert lacks[neighbors].mean() < 0.6  # 0.3 by chance; about 1 when gaps get the mean
    assert (truth[neighbors] == truth[rows, None]).mean() > 0.98
