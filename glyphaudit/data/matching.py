"""Which row of a table describes which image."""

import unicodedata

import numpy as np

from glyphaudit.data.images import Rows
from glyphaudit.data.table import Column, Table, whole_number
from glyphaudit.errors import InputError

FILE_TITLES = ("file_name", "file", "file_path", "path", "image_path", "image_file", "image_name")
INDEX_TITLES = ("index", "idx", "image_index", "sample_index")
# These may hold file names, positions, or anything else. pandas leaves the heading of its index empty.
ID_TITLES = ("image", "image_id", "sample_id", "id", "name", "row", "Unnamed: 0", "")
MATCHING_TITLES = (*FILE_TITLES, *INDEX_TITLES, *ID_TITLES)
_SEVERAL = -1


def row_of_each_image(table: Table, count: int, member_names: list[str] | None) -> Rows:
    """By a column of file names, else by an index column, else by position."""
    ids = [column for title in ID_TITLES if (column := table.column(title))]
    if member_names is not None:
        paths = _PathIndex(member_names)
        named = table.column(*FILE_TITLES) or next((c for c in ids if paths.mostly_knows(c.cells)), None)
        if named:
            return _by_file(table, named, paths, member_names)
    if len(table.rows) != count:
        raise InputError(
            f"{table.name}: it has {len(table.rows)} rows for {count} images. Give one row for each image."
        )
    if index := table.column(*INDEX_TITLES):
        return _by_index(table, index)
    for column in ids:
        numbers = [number for cell in column.cells if (number := whole_number(cell)) is not None]
        if numbers != sorted(numbers) and sorted(numbers) in (list(range(count)), list(range(1, count + 1))):
            raise InputError(
                f"{table.name}: the column {column.title or 'without a heading'} numbers the rows in another order "
                "than they stand in. Call it `index` if it is each image's position, or remove it if the rows are "
                "already in the images' order."
            )
    return np.arange(count)


def _by_index(table: Table, column: Column) -> Rows:
    numbers = [whole_number(cell) for cell in column.cells]
    first = 1 if len(numbers) in numbers and 0 not in numbers else 0
    rows = np.full(len(numbers), -1, np.intp)
    for row, number in enumerate(numbers):
        if number is None or not 0 <= number - first < len(rows) or rows[number - first] >= 0:
            raise table.error(
                row,
                f"the {column.title} {column.cells[row]!r} is repeated, or is not a whole number from {first} to "
                f"{first + len(rows) - 1}. Give each image's position, or remove the column to match rows by order.",
            )
        rows[number - first] = row
    return rows


class _PathIndex:
    """Finds an image by its path, with more or fewer leading folders, and with or without its suffix."""

    def __init__(self, paths: list[str]) -> None:
        self._images: dict[str, int] = {}
        for image, path in enumerate(paths):
            for tail in _tails(path):
                for key in {tail, tail.rpartition(".")[0] or tail}:
                    self._images[key] = _SEVERAL if key in self._images else image
        self._images |= {_tails(path)[0]: image for image, path in enumerate(paths)}

    def find(self, cell: str) -> int | None:
        return next((self._images[tail] for tail in _tails(cell) if tail in self._images), None)

    def mostly_knows(self, cells: list[str]) -> bool:
        return 2 * len({self.find(cell) for cell in cells} - {None, _SEVERAL}) > len(cells)


def _tails(path: str) -> list[str]:
    """Longest first. macOS stores accents decomposed, and Windows writes backslashes."""
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")[-16:]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _by_file(table: Table, column: Column, paths: _PathIndex, member_names: list[str]) -> Rows:
    rows = np.full(len(member_names), -1, np.intp)
    for row, cell in enumerate(column.cells):
        image = paths.find(cell)
        if image is None:
            raise table.error(row, f"no image is called {cell!r}. Write its path as in {member_names[0]!r}.")
        if image == _SEVERAL:
            raise table.error(row, f"several images are called {cell!r}. Write its path as in {member_names[0]!r}.")
        if rows[image] >= 0:
            raise table.error(row, f"{cell!r} is on line {table.rows[rows[image]][0]} too. Keep one row for it.")
        rows[image] = row
    if rows.min() < 0:
        raise InputError(f"{table.name}: it has no row for {member_names[rows.argmin()]}. Give one row for each image.")
    return rows
