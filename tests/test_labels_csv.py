import csv

import numpy as np
import pytest

from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.source import MemorySource, SlicedSource
from specclust_dask.outputs.labels_csv import write_labels_csv
from specclust_dask.outputs.result import Result
from specclust_dask.runtime.executor import ThreadExecutor

NAMES = ["007", "=1+1", 'a,"b"', "@x", "Zoë", "-12", "a;=b"]
WRITTEN = ["007", "'=1+1", 'a,"b"', "'@x", "Zoë", "-12", "a;'=b"]


@pytest.mark.parametrize("source", [MemorySource, SlicedSource, None])
def test_labels_come_with_their_names_as_text(tmp_path, source):
    executor, bounds = ThreadExecutor(), np.array([0, 3, 7])
    labels = MemorySource(np.arange(7)).blocks(executor, bounds)
    confidence = MemorySource(np.full(7, 0.1, np.float32)).blocks(executor, bounds)
    result = Result(bounds, labels, confidence, confidence, np.zeros(1), 7, {})
    dataset = Dataset(None, "table", 7, True, source and source(np.array(NAMES, object)))
    write_labels_csv(result, dataset, tmp_path / "labels.csv")
    with open(tmp_path / "labels.csv", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "cluster", "confidence"]
    ids = WRITTEN if source else "1234567"
    assert rows == [[name, str(label), "0.1"] for label, name in enumerate(ids)]
