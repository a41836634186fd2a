import io
import json
import struct

import numpy as np
import pytest
import scipy.sparse as sp
import xxhash

from specclust_dask.runtime import archive, storage
from specclust_dask.settings import Settings


def saved(tree):
    file = io.BytesIO()
    archive.write(file, tree)
    return file.getvalue()


def by_hand(tree, arrays=(), version=1):
    """An archive made from docs/formats.md."""
    header = json.dumps({"tree": tree, "arrays": arrays}).encode()
    body = b"SPECCLUST\r\n\0" + struct.pack("<IQ", version, len(header)) + header
    return io.BytesIO(body + xxhash.xxh3_128_digest(body))


def test_a_tree_comes_back_with_its_types(tmp_path):
    arrays = [
        np.arange(6, dtype=np.float32).reshape(2, 3).T,
        np.empty((0, 3), np.int8),
        np.array(["007", None], object),
        np.array(["é"]),
        np.array(3),
        np.float32(2.5),
    ]
    plain = {1: (None, True, "x"), ("a", 2): [slice(1, 4), float("inf")], "s": Settings(gamma=2)}
    matrix = sp.random_array((5, 7), density=0.4, format="csr", rng=0)
    archive.write(tmp_path / "a", (arrays, plain, matrix))
    arrays_back, plain_back, matrix_back = archive.read(tmp_path / "a")
    for before, after in zip(arrays, arrays_back, strict=True):
        assert type(after) is type(before)
        np.testing.assert_array_equal(after, before, strict=True)
    assert plain_back == plain
    assert (matrix_back != matrix).nnz == 0
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_every_changed_byte_and_every_truncation_is_noticed():
    whole = saved({"x": np.arange(5.0), "name": "abc"})
    for position in range(len(whole)):
        changed = bytearray(whole)
        changed[position] ^= 1
        for damaged in (changed, whole[:position]):
            with pytest.raises(archive.ArchiveError):
                archive.read(io.BytesIO(damaged))


def test_a_newer_version_is_refused_by_name():
    assert archive.read(by_hand({"tuple": [1, 2]})) == (1, 2)
    with pytest.raises(archive.ArchiveError, match="format version 2"):
        archive.read(by_hand(None, version=2))


@pytest.mark.parametrize(
    "module, name", [("fractions", "Fraction"), ("specclust_dask.runtime.archive", "Path")]
)
def test_only_our_own_records_are_rebuilt(module, name):
    with pytest.raises(archive.ArchiveError, match="not a record of this package"):
        archive.read(by_hand({"record": [module, name, {"dict": [[], []]}]}))


def test_a_failed_write_keeps_the_earlier_file(tmp_path):
    archive.write(tmp_path / "a", 1)
    with pytest.raises(TypeError, match="function"):
        archive.write(tmp_path / "a", [len])
    assert archive.read(tmp_path / "a") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_credentials_are_redacted(monkeypatch):
    with pytest.raises(ValueError, match="takes no credentials"):
        storage.exists("s3://me:secret@bucket/x")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret-value")
    text = "s3://me:pa/ss@bucket/x https://host/a?Signature=abc made-up-secret-value s3://b/a@2"
    assert storage.redact(text) == "s3://***@bucket/x https://host/a?*** *** s3://b/a@2"
