import bz2
import gzip
import lzma

import fsspec
import numpy as np
import openpyxl
import pandas as pd
import pytest

from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import InputOptions
from specclust_dask.inputs.tables import open_table

CLEAN = "id,age,sex,dose\n007,61.5,f,1200\n008,47.25,m,\n010,70.5,f,35\n011,58.75,m,2400\n"
IDS = ["007", "008", "010", "011"]
LINES = CLEAN.splitlines()


def read(tmp_path, content, name="table.csv", **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return open_table(path, InputOptions(**options))


def names(dataset):
    return dataset.row_names and list(dataset.row_names.values)


def assert_is_clean(dataset):
    assert names(dataset) == IDS
    assert dataset.column_names == ["age", "sex", "dose"]
    np.testing.assert_array_equal(dataset.values["age"], [61.5, 47.25, 70.5, 58.75])
    np.testing.assert_array_equal(dataset.values["dose"], [1200, np.nan, 35, 2400])


SAVED = {
    "clean": CLEAN,
    "byte order mark and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "aligned by spaces": CLEAN.replace("m,\n", "m,NA\n").replace(",", "   "),
    "german": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "title": "Cohort of 2024\n\n" + CLEAN,
    "padded title": "Cohort,,,\n,,,\n" + CLEAN,
    "column groups": ",Baseline,,Drug\n" + CLEAN,
    "comments": "# exported, today\n" + CLEAN,
    "empty rows": "\n".join([*LINES[:2], "", "  ", ",,,", *LINES[2:], "", ",,,"]),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,238,,3635\n",
    "row names from R": CLEAN.removeprefix("id,"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    assert_is_clean(read(tmp_path, SAVED[form]))


def test_other_formats_and_places(tmp_path):
    assert_is_clean(read(tmp_path, gzip.compress(CLEAN.encode()), "TABLE.CSV.GZ"))
    assert_is_clean(read(tmp_path, bz2.compress(CLEAN.encode()), "t.csv.bz2"))
    assert_is_clean(read(tmp_path, lzma.compress(CLEAN.encode()), "t.csv.xz"))
    (tmp_path / "t.csv").write_text(CLEAN)
    frame = pd.read_csv(tmp_path / "t.csv", dtype={"id": str})
    assert_is_clean(read(tmp_path, frame.to_parquet(), "t.parquet"))
    assert_is_clean(open_table(frame, InputOptions()))
    assert_is_clean(open_table(frame.set_index("id"), InputOptions()))
    with fsspec.open("memory://cohort/t.csv", "w") as file:
        file.write(CLEAN)
    assert_is_clean(open_table("memory://cohort/t.csv", InputOptions()))
    assert list(frame.columns) == ["id", "age", "sex", "dose"]


def test_excel_sheets_and_ids_padded_by_their_format(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("Cohort")
    sheet.append(LINES[0].split(","))
    for line in LINES[1:]:
        number, age, sex, dose = line.split(",")
        sheet.append([int(number), float(age), sex, int(dose) if dose else None])
        sheet.cell(sheet.max_row, 1).number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert_is_clean(open_table(tmp_path / "t.xlsx", InputOptions()))
    assert_is_clean(open_table(tmp_path / "t.xlsx", InputOptions(key="cohort")))
    with pytest.raises(InputError, match="no sheet is named 'x'"):
        open_table(tmp_path / "t.xlsx", InputOptions(key="x"))


def test_a_file_without_a_header_loses_no_row(tmp_path):
    values = np.random.default_rng(0).normal(size=(30, 3))
    np.savetxt(tmp_path / "t.txt", values)
    np.testing.assert_array_equal(open_table(tmp_path / "t.txt", InputOptions()).values, values)
    numbered = read(tmp_path, pd.DataFrame(values).to_csv(index=False))
    np.testing.assert_array_equal(numbered.values, values)


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("PatientID", np.random.default_rng(0).integers(0, 10**4, 200)),
        ("MRN", np.arange(200)[::-1] * 977),
        ("anything", np.random.default_rng(0).permutation(200) + 1000),
        ("anything", [f"TCGA-{number:X}" for number in range(200)]),
        ("anything", [f"{number * 37:06}" for number in range(200)]),
    ],
)
def test_an_id_is_never_a_feature(tmp_path, name, ids):
    random = np.random.default_rng(1)
    measured = {"lipid": random.integers(0, 10**6, 200), "ID2": random.normal(size=200)}
    dataset = read(tmp_path, pd.DataFrame({**measured, name: ids}).to_csv(index=False))
    assert dataset.column_names == list(measured)
    assert names(dataset) == list(map(str, ids))


def test_options_choose_columns_and_rows(tmp_path):
    dataset = read(tmp_path, CLEAN, subset="SEX=F", compare_with="dose")
    assert (names(dataset), dataset.column_names) == (["007", "010"], ["age"])
    assert list(dataset.comparison.values) == ["1200", "35"]
    dataset = read(tmp_path, CLEAN, id_column="age", drop=("Dose",))
    assert (names(dataset)[0], dataset.column_names) == ("61.5", ["sex"])
    assert names(read(tmp_path, CLEAN, drop=("id",))) is None


def test_transposed_counts_are_expression(tmp_path):
    counts = np.random.default_rng(0).negative_binomial(1, 0.3, (600, 12))
    frame = pd.DataFrame(counts, [f"G{n}" for n in range(600)], [f"{n:03}" for n in range(12)])
    dataset = read(tmp_path, frame.to_csv(index_label=False), transpose=True)
    assert (dataset.kind, names(dataset)) == ("expression", list(frame.columns))
    assert dataset.column_names == list(frame.index)
    np.testing.assert_array_equal(dataset.values.values.toarray(), counts.T)
    genotypes = frame.clip(0, 2).assign(symbol="a gene")
    dataset = read(tmp_path, genotypes.to_csv(), transpose=True)
    assert dataset.kind == "table"
    np.testing.assert_array_equal(dataset.values, counts.clip(0, 2).T)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        (LINES[0], {}, "no row of data"),
        (CLEAN + "012,1,f,2,9\n", {}, "row 6 has 5 cell"),
        ('id,a,s\n1,1.5,x\n2,2.5,"y\n3,3.5,x\n', {}, "row 3 opens a quote"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8"),
        (CLEAN, {"name": "t.csv.gz"}, "cannot be read"),
        (CLEAN, {"name": "t.xlsx"}, "cannot be read"),
        (CLEAN, {"name": "t.parquet"}, "cannot be read"),
        (CLEAN, {"drop": ("dos",)}, "did you mean 'dose'"),
        (CLEAN, {"drop": ("age", "sex", "dose")}, "no column is left"),
        (CLEAN, {"subset": "sex=x"}, "leaves no rows"),
        (CLEAN, {"subset": "sex"}, "not true or false"),
    ],
)
def test_bad_input_is_named(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, **options)
