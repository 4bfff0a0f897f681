"""One small table written in many ways, and the shortest route from a file to its arrays."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
from dataclasses import dataclass, fields
from datetime import date, timedelta

import numpy as np
import polars as pl
import xlsxwriter

from eigenfit._cli.console import worded
from eigenfit._tables.columns import Roles, infer_preparation
from eigenfit._tables.matrices import training_arrays
from eigenfit._tables.opening import open_table
from eigenfit._tables.options import ReadOptions
from eigenfit._tables.preparation import Preparation


@dataclass
class Prepared:
    preparation: Preparation
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None
    said: str

    @property
    def names(self):
        return self.preparation.encoded_names


def prepare(path, target="y", **flags):
    options = {f.name: flags.pop(f.name) for f in fields(ReadOptions) if f.name in flags}
    try:
        with open_table(path, ReadOptions(**options)) as table:
            preparation, notices = infer_preparation(table, Roles(target, **flags))
            return Prepared(preparation, *training_arrays(table, preparation), "\n".join(notices))
    except ValueError as error:
        raise ValueError(
            worded(error, [f.name for f in (*fields(ReadOptions), *fields(Roles))])
        ) from error


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def houses():
    rng = np.random.default_rng(0)
    return [["sold", "floor area", "région", "slope", "y"]] + [
        [
            date(2023, 1, 1) + timedelta(days=int(rng.integers(365))),
            round(rng.uniform(500, 3000), 1),
            ["north", "côte est", "south, far"][n % 3],
            None if n in (0, 7) else round(rng.normal(), 2),
            int(rng.integers(90_000, 2_000_000)),
        ]
        for n in range(24)
    ]


def sites():
    rng = np.random.default_rng(1)
    rows = rng.uniform([-90, -180, -5000], [90, 180, 5000], size=(24, 3)).round(3).tolist()
    rows[5][0] = None
    return [["lat", "lon", "y"], *rows]


def delimited(rows, delimiter=",", *, number=str, day=str, blank="", end="\n", **dialect):
    def spelt(cell):
        if cell is None:
            return blank
        if isinstance(cell, str):
            return cell
        return day(cell) if isinstance(cell, date) else number(cell)

    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, **dialect)
    writer.writerows([spelt(cell) for cell in row] for row in rows)
    return text.getvalue()


def workbook(sheets, corner=(0, 0)):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for n, row in enumerate(rows):
                sheet.write_row(corner[0] + n, corner[1], row)
    return file.getvalue()


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return file.getvalue()


def summed(rows, label=None):
    """A row of totals, with `label` in place of the first."""
    columns = list(zip(*rows, strict=True))[1:]
    numbers = [[cell for cell in cells if isinstance(cell, int | float)] for cells in columns]
    return [label, *(round(sum(cells), 2) or None for cells in numbers)]


def subtotalled(rows):
    groups = [rows[1:9], rows[9:10], rows[10:]]
    body = [row for group in groups for row in (*group, summed(group, "Group total"))]
    return delimited([rows[0], *body, summed(rows[1:], "All")])


def frame(rows):
    return pl.DataFrame(rows[1:], schema=rows[0], orient="row")


def parquet(rows):
    file = io.BytesIO()
    frame(rows).write_parquet(file)
    return file.getvalue()


def grouped(thousands, decimal):
    return lambda number: f"{number:,}".translate({ord(","): thousands, ord("."): decimal})


def dated(pattern):
    return lambda rows: delimited(rows, day=lambda day: day.strftime(pattern))


def padded(cells, rows):
    return cells + [None] * (len(rows[0]) - len(cells))


def aligned(rows):
    lines = delimited(rows, "|", blank="?", quoting=csv.QUOTE_ALL).splitlines()
    cells = [[c if " " in c else c.strip('"') for c in line.split("|")] for line in lines]
    return "".join("  " + "   ".join(row[:-1]) + f"\t{row[-1]} \n" for row in cells)


FORMS = {
    "tabs": lambda rows: delimited(rows, "\t"),
    "pipes": lambda rows: delimited(rows, "|"),
    "runs of spaces": aligned,
    "all quoted": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
    "decimal commas": lambda rows: delimited(rows, ";", number=grouped("", ",")),
    "quoted decimal commas": lambda rows: delimited(rows, number=grouped("", ",")),
    "thousands commas": lambda rows: delimited(rows, number=grouped(",", ".")),
    "thousands points": lambda rows: delimited(rows, ";", number=grouped(".", ",")),
    "thousands spaces": lambda rows: delimited(rows, "\t", number=grouped("\u202f", ",")),
    "thousands apostrophes": lambda rows: delimited(rows, ";", number=grouped("'", ".")),
    "true minus": lambda rows: delimited(rows, number=lambda x: str(x).replace("-", "−")),
    "accounts": lambda rows: delimited(rows, number=lambda x: f"(${-x})" if x < 0 else f"${x}"),
    "exponents": lambda rows: delimited(rows, number="{:.12E}".format),
    "byte-order mark": lambda rows: delimited(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: delimited(rows, "\t", end="\r\n").encode("utf-16"),
    "utf-16 unmarked": lambda rows: delimited(rows).encode("utf-16-be"),
    "windows-1252": lambda rows: ("Relevé\n" + delimited(rows)).encode("cp1252"),
    "crlf": lambda rows: delimited(rows, end="\r\n"),
    "cr": lambda rows: delimited(rows, end="\r"),
    "no last line end": lambda rows: delimited(rows).rstrip(),
    "title": lambda rows: "Survey of 2023, second run\n\n" + delimited(rows),
    "padded title": lambda rows: delimited([padded(["Survey"], rows), *rows]),
    "details": lambda rows: "Exported,2024-01-31\nRows,24\nBy,me\n\n" + delimited(rows),
    "comments": lambda rows: "# one, two, three\n#\n" + delimited(rows, end="\n# checked\n"),
    "sep line": lambda rows: "sep=;\n" + delimited(rows, ";"),
    "group names": lambda rows: delimited([padded(["Inputs", None, "More"], rows), *rows]),
    "units": lambda rows: delimited([rows[0], ["(m)"] * len(rows[0]), *rows[1:]]),
    "totals": lambda rows: delimited([*rows, [*padded(["Total"], rows)[:-1], 123]]),
    "bare totals": lambda rows: delimited([*rows, summed(rows[1:])], ";", number=grouped(".", ",")),
    "totals on top": lambda rows: delimited([rows[0], summed(rows[1:]), *rows[1:]]),
    "subtotals": subtotalled,
    "statistics": lambda rows: delimited(
        [*rows, [], *([name, *rows[2][1:]] for name in ("Min", "Max", "Std. dev."))]
    ),
    "aligned with spaces in cells": lambda rows: "".join(
        "".join(f"{'NA' if cell is None else cell!s:>12}" for cell in row) + "\n" for row in rows
    ),
    "fortran exponents": lambda rows: delimited(
        rows, number=lambda x: f"{x:.9E}".replace("E", "D")
    ),
    "invisible marks": lambda rows: delimited(rows, number="\u200e{}\u200b".format),
    "shuffled pandas index": lambda rows: delimited(
        [[n * 7 % 31 if n else "", *r] for n, r in enumerate(rows)]
    ),
    "footnote": lambda rows: delimited(rows) + "\nSource: our own survey, 2023\n",
    "repeated header": lambda rows: delimited([*rows[:9], rows[0], *rows[9:]]),
    "empty rows": lambda rows: delimited([[], *rows[:4], [" "], padded([], rows), *rows[4:], []]),
    "empty columns": lambda rows: delimited([[None, r[0], None, *r[1:], None] for r in rows]),
    "trailing delimiter": lambda rows: delimited([rows[0], *([*r, None] for r in rows[1:])]),
    "stray spaces": lambda rows: delimited(rows, ";").replace(";", " ; "),
    "capitals": lambda rows: delimited([[name.upper() for name in rows[0]], *rows[1:]]),
    "pandas index": lambda rows: delimited([[n - 1 if n else "", *r] for n, r in enumerate(rows)]),
    "r row names": lambda rows: delimited([[n, *r] if n else r for n, r in enumerate(rows)]),
    "NA": lambda rows: delimited(rows, blank="NA"),
    "question marks": lambda rows: delimited(rows, blank="?"),
    "spreadsheet errors": lambda rows: delimited(rows, blank="#DIV/0!"),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%y"),
    "month names": dated("%B %d, %Y"),
    "times and zones": dated("%Y-%m-%dT01:30:00+01:30"),
    "stata dates": dated("%d%b%Y"),
    "compact times": dated("%Y%m%dT000000Z"),
    "bzip2": lambda rows: bz2.compress(delimited(rows).encode(), 1),
    "xz": lambda rows: lzma.compress(delimited(rows).encode(), preset=0),
    "zip": lambda rows: zipped({"a/": "", "a/b.csv": delimited(rows), "__MACOSX/a/._b.csv": "x"}),
    "gzip": lambda rows: gzip.compress(delimited(rows).encode()),
    "workbook": lambda rows: workbook({"data": rows}),
    "untidy workbook": lambda rows: workbook(
        {"empty": [], "notes": [["Read me"], ["Version", 2]], "data": [["Title"], [], *rows]},
        corner=(2, 1),
    ),
    "parquet": parquet,
}
