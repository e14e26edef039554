"""Columns and their types, tables that have exactly a declared schema, and rows as arrays."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import Field, dataclass, fields
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT, FLAG, COUNT = pa.string(), pa.bool_(), pa.int32()
NUMBER, MEASURE = pa.float64(), pa.float32()
MOMENT = pa.timestamp("us", "UTC")

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[str, Any]
"""Each column's values by its name. A single value stands for a whole column of it."""

Column = Any
"""An array with a row for each observation. In a record of a single row, that row's value."""


def column(name: str, kind: pa.DataType, meaning: str) -> pa.Field:
    return pa.field(name, kind, metadata={"meaning": meaning})


RECORDING_ID = column("recording_id", TEXT, "The recording")
SESSION_ID = column("session_id", TEXT, "The sitting")
TRACK_ID = column("track_id", COUNT, "The track, within one recording")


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


def stored(*columns: pa.Field, in_pixels: bool = False, length: int = 0) -> Column:
    """Declare a field. Its default means unknown: NaN, or else False, 0 or a list of zeros.

    Fields `in_pixels` alternate x and y. `length` is that of a column of lists.
    """
    if length:
        unknown = np.zeros(length, np.uint8)
    elif pa.types.is_floating(columns[0].type):
        unknown = np.full(len(columns), np.nan).squeeze()
    else:
        unknown = np.zeros((), bool if pa.types.is_boolean(columns[0].type) else np.int64)
    unknown.flags.writeable = False
    value = unknown[()]
    described = {"columns": columns, "in_pixels": in_pixels, "length": length}
    return dataclasses.field(default_factory=lambda: value, metadata=described)


@cache
def _unknown_values(kind: Any) -> dict[str, np.ndarray]:
    row = kind()
    return {name: np.asarray(getattr(row, name)) for name in kind.__dataclass_fields__}


@dataclass(slots=True, kw_only=True)
class Record:
    """Indexing takes rows, as in NumPy: an integer gives a single row, without the first axis."""

    @classmethod
    def _stored(cls) -> list[Field]:
        return [member for member in fields(cls) if member.metadata]

    @classmethod
    def schema(cls) -> pa.Schema:
        return pa.schema([RECORDING_ID, *(c for f in cls._stored() for c in f.metadata["columns"])])

    @classmethod
    def of(cls, count: int, **known: Column) -> Self:
        """Make `count` rows. A single value fills its field, and what is not given is unknown."""
        columns = {}
        for name, unknown in _unknown_values(cls).items():  # type: ignore[arg-type]
            columns[name] = np.empty((count, *unknown.shape), unknown.dtype)
            columns[name][:] = known.pop(name, unknown)
        return cls(**columns, **known)

    @classmethod
    def stacked(cls, rows: Sequence[Self]) -> Self:
        """Make one record of single rows."""
        names = cls.__dataclass_fields__ if rows else ()
        return cls.of(len(rows), **{name: [getattr(row, name) for row in rows] for name in names})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        every = parts or [cls.of(0)]
        return cls(
            **{n: np.concatenate([getattr(p, n) for p in every]) for n in cls.__dataclass_fields__}
        )

    def __len__(self) -> int:
        return len(getattr(self, next(iter(self.__dataclass_fields__))))

    def __getitem__(self, which: np.ndarray | slice | int) -> Self:
        return type(self)(**{n: getattr(self, n)[which] for n in self.__dataclass_fields__})

    def __setitem__(self, which: np.ndarray | slice | int, rows: Self) -> None:
        for name in self.__dataclass_fields__:
            getattr(self, name)[which] = getattr(rows, name)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def copied(self) -> Self:
        """Return a record whose fields can be set without changing this one's."""
        return type(self)(**{name: getattr(self, name) for name in self.__dataclass_fields__})

    def scaled(self, factor_xy: np.ndarray | float) -> Self:
        """Return these rows in the pixels of a picture that is so many times larger."""
        result = self[:]
        for member in (each for each in self._stored() if each.metadata["in_pixels"]):
            values = getattr(self, member.name)
            factors = np.resize(factor_xy, len(member.metadata["columns"])).squeeze()
            setattr(result, member.name, np.multiply(values, factors, dtype=values.dtype))
        return result

    def to_table(self, recording_id: str) -> pa.Table:
        columns: dict[str, Any] = {RECORDING_ID.name: recording_id}
        for member in self._stored():
            names, values = [c.name for c in member.metadata["columns"]], getattr(self, member.name)
            if length := member.metadata["length"]:
                lists = pa.FixedSizeListArray.from_arrays(values.ravel(), length)
                lists = lists.cast(member.metadata["columns"][0].type)
                columns[names[0]] = pc.if_else(values.any(axis=1), lists, None)
            else:
                columns |= zip(names, values.reshape(len(values), len(names)).T, strict=True)
        return table_of(columns, self.schema())

    @classmethod
    def from_batches(cls, count: int, batches: Iterable[pa.Table]) -> Self:
        """Read `count` rows. Measures keep their stored 32 bits, since an evening has many."""
        rows, start = cls.of(0), 0
        for member in fields(cls):
            empty = getattr(rows, member.name)
            is_measure = member.metadata and member.metadata["columns"][0].type == MEASURE
            kind = np.float32 if is_measure else empty.dtype
            setattr(rows, member.name, np.zeros((count, *empty.shape[1:]), kind))
        for table in batches:
            for member in cls._stored():
                values = getattr(rows, member.name)[start : start + len(table)]
                columns = [table[column.name] for column in member.metadata["columns"]]
                if length := member.metadata["length"]:
                    flat = pc.list_flatten(columns[0]).to_numpy()
                    values[columns[0].is_valid().to_numpy()] = flat.reshape(-1, length)
                else:
                    stacked = np.column_stack([column.to_numpy() for column in columns])
                    values[:] = stacked.reshape(values.shape)
            start += len(table)
        return rows


def runs(flags: np.ndarray) -> np.ndarray:
    """Return the first index of each unbroken run of True, and the index after its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
