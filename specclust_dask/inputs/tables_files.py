"""Opens a table's file, whatever its format and compression."""

import contextlib
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import pandas as pd
from fsspec.compression import compr
from fsspec.utils import infer_compression

from specclust_dask.errors import InputError
from specclust_dask.inputs.names import distinct_names
from specclust_dask.inputs.tables_excel import sheet_as_text
from specclust_dask.inputs.tables_layout import (
    HeaderTest,
)
from specclust_dask.inputs.tables_text import TextTest, read_delimited
from specclust_dask.runtime import storage

MAX_FILE_BYTES = 8 * 2**30


@dataclass
class RawTable:
    frame: pd.DataFrame
    decimal: str | None = None  # the mark in numbers that are still text
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    annotations: list[str] = field(default_factory=list)  # columns dropped before transposing


def suffix_of(path: Any) -> str:
    """The kind of a file, in lower case and without its compression."""
    name = re.sub(r"\.(gz|bz2|xz|zip)$", "", _bare_name(path))
    return name.rpartition(".")[2]


def _bare_name(path: Any) -> str:
    return re.sub(r"^(https?:[^?]*)\?.*", r"\1", str(path).lower())


@contextlib.contextmanager
def open_bytes(path: Any) -> Iterator[IO[bytes]]:
    """A local or remote file, decompressed. Whatever is wrong inside is reported with its name."""
    place, shown = str(path), storage.redact(str(path))
    try:
        with storage.open_file(place) as stored:
            if stored.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
                raise InputError(f"over {MAX_FILE_BYTES >> 30} GB; store the values in Zarr")
            stored.seek(0)
            with compr[infer_compression(_bare_name(path))](stored, mode="r") as file:
                yield file
    except FileNotFoundError:
        raise InputError(f"{shown}: no such file") from None
    except UnicodeDecodeError:
        raise InputError(f"{shown} is not UTF-8 text; save it as 'CSV UTF-8' or .xlsx") from None
    except InputError as error:
        raise InputError(f"{shown}: {error}") from None
    except (ConnectionError, TimeoutError):
        raise  # worth another try, unlike bad input
    except (
        OSError,
        EOFError,
        ValueError,
        KeyError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        reason = storage.redact(" ".join(str(error).split()))[:200]
        raise InputError(f"{shown} cannot be read: {reason}") from None


def read_table(path: Any, sheet: str | None, is_header: HeaderTest, is_text: TextTest) -> RawTable:
    suffix = suffix_of(path)
    if suffix in ("xls", "ods", "numbers", "sav", "dta", "rds", "sas7bdat"):
        raise InputError(f".{suffix} files are not read; save the table as .xlsx or .csv")
    if sheet is not None and suffix not in ("xlsx", "xlsm"):
        raise InputError(
            f"a .{suffix} file has no sheets or arrays for key {sheet!r} to choose from"
        )
    with open_bytes(path) as file:
        if suffix in ("parquet", "pq"):
            return from_frame(pd.read_parquet(file), first_row=1)
        if suffix not in ("xlsx", "xlsm"):
            return _read_text(file, is_header, is_text)
        text, notes = sheet_as_text(file, sheet)
        table = _read_text(io.BytesIO(text), is_header, is_text)
        table.notes[:0] = notes
        return table


def from_frame(frame: pd.DataFrame, first_row: int | None = None) -> RawTable:
    """A user's frame as a file would hold it: row labels become an unnamed first column."""
    index, frame = frame.index, frame.copy(deep=False)
    frame.columns = distinct_names(frame.columns)
    if not index.equals(pd.RangeIndex(len(index))) or index.name is not None:
        name = "" if index.name is None or str(index.name) in frame else str(index.name)
        if name not in frame:
            labels = ["/".join(map(str, row)) for row in index] if index.nlevels > 1 else index
            frame = pd.concat([pd.DataFrame({name: labels}), frame.reset_index(drop=True)], axis=1)
            frame.attrs["row_labels"] = name
    frame.index = index if first_row is None else pd.RangeIndex(first_row, first_row + len(index))
    return RawTable(frame)


def _read_text(file: IO[bytes], is_header: HeaderTest, is_text: TextTest) -> RawTable:
    frame, layout = read_delimited(file, is_header, is_text)
    notes = [f"Skipped {layout.title_lines} row(s) above the table."] if layout.title_lines else []
    if layout.decimal == ",":
        notes.append("Numbers are read with a decimal comma.")
    return RawTable(frame, layout.decimal, layout.has_header, notes)
