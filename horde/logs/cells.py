"""Turn a column's cells into numbers, lists or labels, or say which cell stands in the way."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from horde.logs import notation
from horde.logs.notation import is_text, matches
from horde.logs.recording import Rows
from horde.logs.section import Placeholder
from hordeclient.resampling.framing import EMPTY, sector_minima

Floats = NDArray[np.float64]
Kind = Literal["empty", "number", "date", "list", "text", "other"]

DATE = r"(\d{1,4}[-/. ]\w{1,9}[-/. ]\d{2,4}[t, ]+)?\d{1,2}:\d\d.*|\d+[-/.]\d\d?[-/.]\d+"
DATE += r"|\d{1,2}[- ][a-z]{3}[- ]\d{4}"
_LIST = r"\[[^a-df-z]*((nan|inf|null)[^a-df-z]*)*\]"


def is_absent(label: str) -> bool:
    """Among labels, unlike among numbers, `none` is a value like any other."""
    return label.lower() in EMPTY and label.lower() != "none"


def kind_of(cells: pa.Array, placeholders: Sequence[Placeholder], date_format: str | None) -> Kind:
    """Tell what most of the cells hold."""
    if cells.null_count == len(cells):
        return "empty"
    if is_list(cells):
        inside = kind_of(_elements(cells)[0], placeholders, None)
        return "list" if inside in ("number", "empty") else "other"
    if pa.types.is_temporal(cells.type):
        return "date"
    if not is_text(cells):
        return "number" if _is_numeric(cells) else "other"
    text = notation.trimmed(cells, _words(placeholders)).drop_null()
    text = text.filter(~matches(text, notation.STATUS))
    if not len(text):
        return "empty"
    if date_format:
        with suppress(ValueError):
            datetime.strptime(text[len(text) // 2].as_py(), date_format)
            return "date"
    if notation.plain_numbers(text) is not None:
        return "number"
    patterns: dict[Kind, str] = {"date": DATE, "list": _LIST}
    for kind, pattern in patterns.items():
        if 2 * matches(text, f"(?i:{pattern})").sum() >= len(text):
            return kind
    values = np.fmax(*(notation.quantities(text, mark)[0] for mark in ".,"))
    distinct, others = np.unique(values[~np.isnan(values)]), np.isnan(values).sum()
    if np.isin(distinct, range(-1, 13)).all() and others >= max(3, len(text) / 20):
        return "text"  # Such as the gears R, N, 1 and 2.
    # A signal has many values, and what stands in for it has few, however long that lasts.
    is_varied = len(distinct) > 10 * len(pc.unique(text.filter(np.isnan(values))))
    return "number" if 2 * others <= len(text) or is_varied else "text"


def is_list(cells: pa.Array) -> bool:
    return isinstance(cells, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def _is_numeric(cells: pa.Array) -> bool:
    numeric = pa.NumericArray | pa.BooleanArray | pa.NullArray | pa.Decimal128Array
    return isinstance(cells, numeric) and not pa.types.is_temporal(cells.type)


def _words(placeholders: Sequence[Placeholder]) -> list[str]:
    return [value for value in placeholders if isinstance(value, str)]


def numbers(rows: Rows, name: str, placeholders: Sequence[Placeholder] = ()) -> Floats:
    """Return one number per row, with NaN for the missing."""
    cells = rows.columns[name]
    if not is_list(cells):
        return _floats(rows, name, cells, np.arange(len(rows)), placeholders)
    return arrays(rows, name, 1, placeholders)[:, 0]


def lists(
    rows: Rows, name: str, placeholders: Sequence[Placeholder] = ()
) -> tuple[Floats, NDArray[np.int64]]:
    """Return all elements end to end, and how many each row has: -1 where it is missing."""
    cells = rows.columns[name]
    if is_text(cells):  # As pandas and NumPy write an array into one cell.
        text = notation.trimmed(cells, _words(placeholders))
        is_word = matches(text, rf"{notation.STATUS}|[a-zA-Z]\D*") & ~matches(
            text, "(?i)inf|true|false"
        )
        unread = {row: text[row].as_py() for row in np.flatnonzero(is_word).tolist()}
        notation.pass_over(rows, name, unread, len(text), "is not a list")
        unquoted = pc.replace_substring_regex(pc.if_else(is_word, None, text), r"""["']""", "")
        cells = pc.split_pattern_regex(pc.utf8_trim(unquoted, "[] "), r"\s*,\s*|\s+")
        rows.table.marks[name] = "."
    if not is_list(cells):
        values = numbers(rows, name, placeholders)
        return values[~np.isnan(values)], np.where(np.isnan(values), -1, 1)
    elements, owners = _elements(cells)
    lengths = np.bincount(owners, minlength=len(rows))
    lengths[cells.is_null().to_numpy(zero_copy_only=False)] = -1
    return _floats(rows, name, elements, owners, placeholders), lengths


def _elements(cells: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """Flatten lists of any depth, and return each element's row too."""
    owners = np.arange(len(cells))
    while is_list(cells):
        owners = np.repeat(owners, pc.list_value_length(cells).fill_null(0).to_numpy())
        cells = cells.flatten()
    return cells, owners


def arrays(rows: Rows, name: str, size: int, placeholders: Sequence[Placeholder] = ()) -> Floats:
    """Return [rows, size]."""
    values, lengths = lists(rows, name, placeholders)
    for row in np.flatnonzero((lengths > 0) & (lengths != size))[:1]:
        raise rows.error(
            row,
            name,
            f"holds {lengths[row]} values, not {size}; correct the sensor's `size`, or bin a scan "
            "of varying length with `sectors` under log.sensors",
        )
    result = np.full((len(rows), size), np.nan)
    result[lengths > 0] = values.reshape(-1, size)
    return result


def sectors(rows: Rows, name: str, count: int, placeholders: Sequence[Placeholder] = ()) -> Floats:
    """Cut each row's list into `count` equal shares, and return the least value of each."""
    values, lengths = lists(rows, name, placeholders)
    return sector_minima(values, np.maximum(lengths, 0), count)


def _floats(
    rows: Rows,
    name: str,
    cells: pa.Array,
    owners: NDArray[np.int64],
    placeholders: Sequence[Placeholder],
) -> Floats:
    if is_text(cells):
        values = notation.read_numbers(rows, name, cells, owners, _words(placeholders))
    elif _is_numeric(cells):
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    else:
        raise rows.error(0, name, f"holds {cells.type}, where numbers are needed")
    unwanted = [value for value in placeholders if not isinstance(value, str)]
    if cells.type == pa.float32():
        unwanted = np.float32(unwanted).tolist()  # type: ignore[arg-type, assignment]
    return np.where(np.isin(values, unwanted), np.nan, values) if unwanted else values.copy()


def labels(rows: Rows, name: str) -> list[str | None]:
    """Return each cell as text without padding, or None where there is none."""
    cells = rows.columns[name]
    if not (is_text(cells) or _is_numeric(cells)):
        raise rows.error(0, name, f"holds {cells.type}, where names are needed")
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return [cell or None for cell in text.to_pylist()]
