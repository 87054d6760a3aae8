"""The columns of a table from any library, of a map of arrays, or of one row.

Narwhals knows the libraries. It is imported only once one of their objects has come.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.errors import InvalidInput
from horde.schema import checks

Column = NDArray[Any] | list[Any]  # A cell per row.


def is_table(value: Any) -> bool:
    """Tell a library's table, whatever the library, from lists and maps."""
    if isinstance(value, np.ndarray):
        return value.dtype.names is not None
    return not isinstance(value, list | dict) and any(
        hasattr(type(value), name) for name in ("columns", "column_names")
    )


def is_row(value: Any) -> bool:
    return hasattr(value, "_asdict") or hasattr(value, "iloc") or is_table(value)


def columns_of(table: Any, known: Collection[str]) -> dict[str, Column]:
    """Return columns of one length. What is nested gets a dotted name, such as `action.steer`.

    A single value in a map holds for every row. A pandas index counts if its name is `known`.
    """
    if isinstance(table, np.ndarray):
        table = {name: table[name] for name in table.dtype.names or ()}
    elif not isinstance(table, Mapping):
        table = _series_by_name(table, known)
    columns: dict[str, Any] = {}
    for name, column in _flattened("", table):
        if name in columns:
            raise InvalidInput(f"column {checks.shown(name)}: is there twice; keep one")
        columns[name] = column
    lengths = {name: len(each) for name, each in columns.items() if _has_rows(each)}
    if not lengths:
        raise InvalidInput(
            f"frames must be a list of frames, or a table with columns, got {table!r:.80}"
        )
    first, rows = next(iter(lengths.items()))
    for name, length in lengths.items():
        if length != rows:
            raise InvalidInput(
                f"column {checks.shown(name)}: has {length:,} rows, "
                f"and {checks.shown(first)} has {rows:,}"
            )
    return {name: each if name in lengths else [each] * rows for name, each in columns.items()}


def columns_of_row(row: Any, known: Collection[str]) -> dict[str, Column]:
    """As `columns_of`, for a pandas Series, a named tuple, a map or a table of one row."""
    if is_table(row):
        return columns_of(row, known)
    cells = dict(row._asdict() if hasattr(row, "_asdict") else row.items())
    if "Index" not in known:
        cells.pop("Index", None)  # `itertuples` adds it.
    return {str(name): [cell] for name, cell in cells.items()}


def _series_by_name(table: Any, known: Collection[str]) -> dict[Any, Any]:
    import narwhals.stable.v2 as nw

    try:
        if nw.dependencies.is_pandas_like_dataframe(table):
            if levels := [name for name in table.index.names if name in known]:
                table = table.reset_index([name for name in levels if name not in table.columns])
        elif hasattr(table, "column_names"):  # Arrow's record batches, as well as its tables.
            table = nw.from_arrow(table, backend="pyarrow")
        return dict(nw.from_native(table, eager_only=True).to_dict())
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"cannot read this table; if it is lazy, collect it: {error}") from None


def _flattened(prefix: str, table: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    for key, given in table.items():
        if isinstance(cells := _cells(given), Mapping):
            yield from _flattened(f"{prefix}{key}.", cells)
        else:
            yield f"{prefix}{key}", cells


def _cells(column: Any) -> Any:
    """Return a `Column`, a single value, or the columns inside this one by their names."""
    if isinstance(column, np.ma.MaskedArray):
        return column.tolist()
    if isinstance(column, tuple | range):
        return list(column)
    if isinstance(column, np.ndarray | np.generic) or not hasattr(column, "__array__"):
        return column
    import narwhals.stable.v2 as nw

    known = nw.from_native(column, allow_series=True, pass_through=True)
    if isinstance(known, nw.DataFrame):
        return known.to_dict()
    if not isinstance(known, nw.Series):
        return np.asarray(column)
    dtype = known.dtype
    if isinstance(dtype, nw.Struct):
        return {field.name: known.struct.field(field.name) for field in dtype.fields}
    # To make room for NaN, NumPy would round large whole numbers.
    is_exact = dtype.is_float() or (dtype.is_integer() and not known.null_count())
    is_for_numpy = is_exact or dtype.is_nested() or isinstance(dtype, nw.Datetime | nw.Duration)
    return known.to_numpy() if is_for_numpy else known.to_list()


def _has_rows(column: Any) -> bool:
    return isinstance(column, list) or (isinstance(column, np.ndarray) and column.ndim > 0)
