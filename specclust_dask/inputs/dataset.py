"""An opened input, before any preprocessing."""

from dataclasses import dataclass, field
from typing import Any, Literal

from specclust_dask.inputs.source import Source


@dataclass(frozen=True)
class InputOptions:
    """Which part of a file to read, and how. Each is a flag and a key of a job file."""

    key: str | None = None  # an array in a Zarr group or an AnnData store
    subset: str | None = None  # "COLUMN" or "COLUMN=VALUE"
    id_column: str | None = None
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()  # columns of a table whose numbers are codes
    transpose: bool = False
    compare_with: str | None = None  # the column that the report tabulates against the clusters


@dataclass
class Dataset:
    """Rows to cluster, with what is known about them.

    `kind` says what `values` holds:

    - "features": a `Source`, used as it is (or as the matrix that `affinity` says it is);
    - "expression": a `Source` of cells by genes, counts or normalized;
    - "graph": a square `Source` that the file itself marks as similarities;
    - "distances": the same, marked as distances;
    - "table": a pandas DataFrame without its ID and dropped columns;
    - "views": a list of datasets about the same rows.
    """

    values: Any
    kind: Literal["features", "expression", "graph", "distances", "table", "views"]
    n_rows: int
    in_memory: bool
    row_names: Source | None = None  # a column of text
    column_names: list[str] | None = None
    comparison: Source | None = None  # the `compare_with` column, as text
    notes: list[str] = field(default_factory=list)  # what was chosen, for the user
    genes: "Dataset | None" = None  # the same cells' expression, to describe clusters with
