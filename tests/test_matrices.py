import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import InputOptions
from specclust_dask.inputs.matrices import open_matrix
from specclust_dask.outputs.network import write_network
from specclust_dask.runtime.executor import Executor

MATRIX = np.array([[1, 0.5, 0, 2], [0.5, 0, 3, 0], [0, 3, 0, 1], [2, 0, 1, 0]])
NAMES = ["007", "b", "c", "d"]


def read(data, affinity="precomputed"):
    dataset = open_matrix(data, InputOptions(), affinity)
    names = dataset.row_names and list(dataset.row_names.values)
    return sp.csr_array(dataset.values.values).toarray().tolist(), names


def read_text(tmp_path, text, affinity="precomputed"):
    (tmp_path / "m.txt").write_text(text)
    return read(tmp_path / "m.txt", affinity)


def test_square_tables(tmp_path):
    frame = pd.DataFrame(MATRIX, NAMES, NAMES)
    named = MATRIX.tolist(), NAMES
    assert read(frame) == read(frame.iloc[:, ::-1]) == named
    assert read_text(tmp_path, frame.iloc[:, ::-1].to_csv()) == named
    assert read_text(tmp_path, frame.to_csv(sep="\t", index_label=False)) == named
    assert read_text(tmp_path, frame.to_csv(index=False)) == named
    assert read_text(tmp_path, frame.where(np.tri(4, dtype=bool)).to_csv()) == named
    assert read_text(tmp_path, frame.to_csv(index=False, header=False)) == (MATRIX.tolist(), None)
    assert read_text(tmp_path, pd.DataFrame(MATRIX).to_csv(index=False)) == (MATRIX.tolist(), None)


def test_binary_files_and_saved_networks(tmp_path):
    sp.save_npz(tmp_path / "sparse.npz", sp.coo_array(MATRIX))
    np.savez(tmp_path / "dense.npz", W=MATRIX)
    scipy.io.mmwrite(tmp_path / "m.mtx", sp.coo_array(MATRIX))
    for name in ("sparse.npz", "dense.npz", "m.mtx"):
        assert read(tmp_path / name) == (MATRIX.tolist(), None)
    dataset = open_matrix(pd.DataFrame(MATRIX, NAMES, NAMES), InputOptions(), "precomputed")
    write_network(dataset.values, dataset, Executor(), tmp_path / "saved.npz")
    assert read(tmp_path / "saved.npz") == (MATRIX.tolist(), NAMES)
    np.testing.assert_array_equal(sp.load_npz(tmp_path / "saved.npz").toarray(), MATRIX)


@pytest.mark.parametrize("header", ["", "from to weight\n", "# a graph\n# u v w\n", "p q r\n"])
def test_weighted_edges_with_text_nodes(tmp_path, header):
    edges = "007 007 1\n007 b 0.5\nd 007 2\nb c 3\nc d 1\n"
    assert read_text(tmp_path, header + edges) == (MATRIX.tolist(), NAMES)


@pytest.mark.parametrize("header", ["", "source,target\n", "gene1,gene2\n"])
def test_plain_edges(tmp_path, header):
    path = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    assert read_text(tmp_path, header + "2,9\n9,10\n10,9\n9,2\n") == (path, ["2", "9", "10"])
    assert read_text(tmp_path, header + "A,B\nB,C\nC,B\nB,A\n") == (path, ["A", "B", "C"])


def test_directed_and_repeated_edges(tmp_path):
    edges = "source,target,weight\na,b,1\na,b,3\nb,a,5\n"
    assert read_text(tmp_path, edges)[0] == [[0, 4], [5, 0]]
    assert read_text(tmp_path, edges, "precomputed_distances")[0] == [[0, 2], [5, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target,weight\na,b,1\nb,c,-2\n", "row 3, column 'weight'"),
        ("source,target,weight\na,b,1\nb,c,x\nc,d,2\n", "row 3, column 'weight'"),
        (",a,b\na,1,2\nc,2,1\n", "differ in their names"),
        (",a,b\na,1,\nb,,1\n", "cannot have gaps"),
        ("x,y\n" + "0.5,0.25\n" * 9, "neither a square matrix"),
        ("a,b,c,d,e\n1,2,3,4,5\n6,7,8,9,1\n", "neither a square matrix"),
    ],
)
def test_bad_matrices_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text)


def test_an_archive_is_checked_and_never_unpickled(tmp_path):
    np.savez(tmp_path / "objects.npz", W=MATRIX.astype(object))
    parts = {"format": "csr", "shape": (2, 2), "data": [1.0], "indptr": [0, 1, 1]}
    np.savez(tmp_path / "broken.npz", indices=[99], **parts)
    for name in ("objects.npz", "broken.npz"):
        with pytest.raises(InputError, match="cannot be read"):
            read(tmp_path / name)
