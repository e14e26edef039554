"""Build Arrow tables that have exactly a declared schema."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[str, Any]
"""Each column's values by its name. A single value stands for a whole column of it."""


def table_of(columns: Any, schema: pa.Schema) -> pa.Table:
    """`columns` is a DataFrame or `Columns`. NaN becomes null."""
    arrays = {
        field.name: pa.array(values, from_pandas=True) if len(values) else pa.array([], field.type)
        for field in schema
        if isinstance(values := columns[field.name], list | tuple | pa.Array) or np.ndim(values)
    }
    length = len(next(iter(arrays.values())))
    for field in (field for field in schema if field.name not in arrays):
        value = pa.scalar(columns[field.name], field.type, from_pandas=True)
        arrays[field.name] = pa.repeat(value, length)
    return pa.Table.from_arrays([arrays[f.name].cast(f.type) for f in schema], schema=schema)


def as_frame(table: pa.Table) -> "pd.DataFrame":
    frame: pd.DataFrame = table.to_pandas()
    return frame
