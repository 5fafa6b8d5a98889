"""The named arrays in a file, whatever its format. Their sizes are known before any is loaded."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from math import prod
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from pinncheck.errors import InputError

MOST_POINTS = 10_000_000
WIDEST_TABLE = 4
"""An unnamed array with more columns than DeepXDE's x, t, y_true, y_pred is a matrix of values."""

_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_COMMENT = re.compile(r"\s*[#%](?!\S*!)")
"""A spreadsheet's #DIV/0! is a bad cell, not a comment."""
_COMSOL_TIME = re.compile(r"@\s*t\s*=\s*([-+.\deE]+)")
_SEPARATORS = (";", "\t", "|", ",", None)
"""`None` is any white space. Of those that find as many numbers the first wins."""


@dataclass(frozen=True)
class Entry:
    shape: tuple[int, ...]
    load: Callable[[], Any]


def entries(path: Path) -> dict[str, Entry]:
    """A file's arrays or columns. Columns with no names are numbered from 1."""
    read = {".npz": _npz, ".npy": _npy, ".mat": _mat}.get(path.suffix.lower(), _text)
    if not path.stat().st_size:
        raise InputError("It is empty.")
    return read(path)


def require_few(points: int) -> None:
    if points > MOST_POINTS:
        raise InputError(
            f"It holds more than {MOST_POINTS:,} points, the most that an audit takes. "
            "Save a coarser grid, or a sample of the rows."
        )


def _npy(path: Path) -> dict[str, Entry]:
    return _array("u", partial(path.open, "rb"), alone=True)


def _npz(path: Path) -> dict[str, Entry]:
    @contextmanager
    def member(name: str) -> Iterator[IO[bytes]]:
        with ZipFile(path) as archive, archive.open(name) as file:
            yield file

    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
    parts = [_array(name[:-4], partial(member, name), alone=len(names) == 1) for name in names]
    return {name: entry for part in parts for name, entry in part.items()}


def _array(name: str, opened: Callable[[], Any], *, alone: bool) -> dict[str, Entry]:
    npy = np.lib.format
    with opened() as file:
        old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)

    @cache
    def load() -> Any:
        with opened() as file:
            return npy.read_array(file, allow_pickle=False)

    if dtype.hasobject:
        raise InputError(
            "It holds pickled objects, which could run code and are never loaded. "
            "Save plain arrays, as with numpy.savez(file, x=x, t=t, u=u)."
        )
    if dtype.names:
        return {key: Entry(shape, partial(lambda key: load()[key], key)) for key in dtype.names}
    if dtype.kind not in "fiuc":
        return {}
    return _numbered(Entry(shape, load)) if alone else {name: Entry(shape, load)}


def _numbered(only: Entry) -> dict[str, Entry]:
    """A file's only array: a table with a row or a column for each point, or a matrix."""
    if len(only.shape) != 2 or not 3 <= (width := min(only.shape)) <= WIDEST_TABLE:
        return {"u": only}
    across = int(only.shape[1] == width)
    return {
        str(k + 1): Entry((max(only.shape),), partial(lambda k: only.load().take(k, across), k))
        for k in range(width)
    }


def _mat(path: Path) -> dict[str, Entry]:
    from scipy.io import loadmat, whosmat

    def load(name: str) -> Any:
        return loadmat(path, variable_names=[name])[name]

    try:
        listed = whosmat(path)
    except NotImplementedError:
        raise InputError("It is a MATLAB 7.3 file. Save it with save(..., '-v7').") from None
    found = {
        name: Entry(shape, cache(partial(load, name)))
        for name, shape, kind in listed
        if kind in ("double", "single") or "int" in kind
    }
    return _numbered(*found.values()) if len(found) == 1 else found


def _lines(path: Path) -> IO[str]:
    return path.open(encoding="utf-8-sig", errors="replace")


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in line.split()]
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    ]


def _layout(lines: list[str], separator: str | None) -> tuple[int, int, int]:
    """How many numbers the lines give under this separator, the first row and the rows' width."""
    rows = [[] if _COMMENT.match(line) else _cells(line, separator) for line in lines]
    shapes = [(len(row), sum(bool(_NUMBER.fullmatch(cell)) for cell in row)) for row in rows]
    usual = Counter(shape for shape in shapes if shape[1] >= 2)
    if not usual:
        return 0, 0, 0
    width, numbers = max(usual, key=lambda shape: (usual[shape], shape))
    # A first row may have one bad cell. A title that mentions some numbers has more.
    first = next(
        row
        for row, (cells, n) in enumerate(shapes)
        if cells >= width and n >= max(2, numbers - 1) and cells - n <= width - numbers + 1
    )
    return usual[width, numbers] * numbers, first, width


def _text(path: Path) -> dict[str, Entry]:
    with _lines(path) as file:
        head = list(islice(file, 100))
    if any("\0" in line for line in head) or head[0].startswith("\ufffd"):
        raise InputError(
            "It is not UTF-8 text, .npz, .npy or .mat. A pickle is never loaded: it could run code."
        )
    separator = max(_SEPARATORS, key=lambda each: _layout(head, each)[0])
    numbers, first, width = _layout(head, separator)
    if not numbers:
        raise InputError("Its first 100 lines hold no row of numbers.")
    header = next((line for line in head[:first][::-1] if re.search(r"\w", line)), "")
    times = _COMSOL_TIME.findall(header)
    names = _names(header, separator, width)
    matrix = bool(times) or (names is None and width > WIDEST_TABLE + 1)
    rows = _count_rows(path, first, separator, width, points_each=width - 1 if matrix else 1)
    declared = re.search(r"^% Nodes:\s*(\d+)", "".join(head), re.MULTILINE)
    if declared and rows < int(declared[1]):
        raise InputError(f"It is truncated: its header promises {declared[1]} rows, not {rows}.")
    # A matrix that is labelled with its coordinates may have a name in its corner.
    corner = [
        cell
        for cell in _cells(head[first], separator)[:1]
        if matrix and not _NUMBER.fullmatch(cell)
    ]
    commas = separator != "," and any(re.search(r"\d,\d", line) for line in head[first:])

    @cache
    def table() -> Any:
        import pandas as pd

        frame = pd.read_csv(
            path,
            sep=separator or r"\s+",
            decimal="," if commas else ".",
            na_values=corner,
            skiprows=first,
            header=None,
            comment=next((line.lstrip()[0] for line in head if _COMMENT.match(line)), None),
            skipinitialspace=True,
            encoding="utf-8-sig",
            encoding_errors="replace",
            low_memory=False,
        )
        return frame.dropna(how="all")

    def columns(which: int | slice) -> Any:
        return table().iloc[:, which].to_numpy()

    if times:
        if len(set(times)) != len(times) or len(times) != width - 1:
            raise InputError("Export one expression on a one-dimensional geometry from COMSOL.")
        return {
            "x": Entry((rows,), partial(columns, 0)),
            "t": Entry((len(times),), lambda: np.array(times)),
            "u[x,t]": Entry((rows, len(times)), partial(columns, slice(1, None))),
        }
    if matrix:
        return {"u": Entry((rows, width), partial(columns, slice(None)))}
    used = [k for k in range(width) if any(_is_number(line, separator, k) for line in head[first:])]
    return {names[k] if names else str(k + 1): Entry((rows,), partial(columns, k)) for k in used}


def _is_number(line: str, separator: str | None, column: int) -> bool:
    return any(map(_NUMBER.fullmatch, _cells(line, separator)[column : column + 1]))


def _names(header: str, separator: str | None, width: int) -> list[str] | None:
    """The columns' names, without units. `None` if the line is no header of these columns."""
    bare = re.sub(r"\s+[(\[][^)\]]*[)\]]|(?<=\w)\([^)]*\)", "", header.lstrip("#% "))
    for each in (separator, ",", None):
        names = _cells(bare, each)
        # DeepXDE writes one name for both coordinates.
        if names in (["x", "y_pred"], ["x", "y_true", "y_pred"]) and len(names) == width - 1:
            names.insert(1, "t")
        given = [name for name in names if name]
        # Rows may end in a separator that the header lacks.
        if each and len(names) == width - 1:
            names.append("")
        if len(given) >= 2 and len(names) >= width and not any(names[width:]):
            if len(set(given)) < len(given):
                raise InputError(f"Its header repeats a name: {', '.join(given)}.")
            return names
    return None


def _count_rows(path: Path, first: int, separator: str | None, width: int, points_each: int) -> int:
    """Count no further than the limit, and see that the last row is whole."""
    rows, last = 0, ""
    with _lines(path) as file:
        for line in islice(file, first, None):
            if line.lstrip(" \t,;|")[:1] not in "\n#%":
                rows, last = rows + 1, line
                if rows * points_each > MOST_POINTS:
                    require_few(rows * points_each)
    if len(cells := _cells(last, separator)) < width:
        raise InputError(f"It is truncated: its last row has {len(cells)} of {width} columns.")
    return rows


def size(entry: Entry) -> int:
    return prod(entry.shape)
