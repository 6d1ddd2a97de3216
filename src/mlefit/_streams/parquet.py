"""Read chosen columns of Parquet files, a bounded number of rows at a time."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

import numpy as np

from mlefit._errors import InputError, import_extra, listing

_ROWS = 2**17
_NUMBERS = 2**20  # in a batch
_BUFFER = 2**18  # bytes a column; without one, a whole row group is read at once


def example(paths: Sequence[Any]) -> Any:
    """The first file's columns, without rows."""
    file, partition = _files(paths)[0]
    with _opened(file) as opened:
        return _piece(opened.schema_arrow.empty_table(), partition)


def read(paths: Sequence[Any], keys: Collection[str] | None) -> Iterator[tuple[str, Any]]:
    pyarrow = import_extra("pyarrow", "parquet")
    for file, partition in _files(paths):
        with _opened(file) as opened:
            stored = opened.schema_arrow.names
            if absent := [key for key in keys or () if key not in [*stored, *partition]]:
                raise InputError(f"{file} has no column {listing(list(map(repr, absent)))}.")
            wanted = [name for name in stored if keys is None or name in keys]
            rows = min(_ROWS, _NUMBERS // max(len(wanted), 1) + 1)
            count = 0
            for batch in opened.iter_batches(rows, columns=wanted):
                count += batch.num_rows
                yield file, _piece(pyarrow.Table.from_batches([batch]), partition)
            if count != opened.metadata.num_rows:
                raise OSError(f"it has {count:,} of its {opened.metadata.num_rows:,} rows")


def _files(paths: Sequence[Any]) -> list[tuple[str, dict[str, Any]]]:
    """Each file, with the columns that folders such as ``year=2024`` give it."""
    datasets, pyarrow = (import_extra(name, "parquet") for name in ("pyarrow.dataset", "pyarrow"))
    files = []
    for path in (os.path.abspath(os.path.expanduser(path)) for path in paths):
        if not os.path.exists(path):
            raise InputError(f"There is no file or folder {path}.")
        with _blaming(path):  # given a schema, pyarrow lists the files without merging theirs
            found = datasets.dataset(path, pyarrow.schema([]), "parquet").files
        if not found:
            raise InputError(f"There are no Parquet files in {path}.")
        for file in sorted(found):
            folders = os.path.dirname(os.path.relpath(file, path)).split(os.sep)
            pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name)
            files.append((file, {key: _typed(value) for key, value in pairs}))
    return files


def _typed(text: str) -> Any:
    """A folder's value as a number or a truth value, if it spells one."""
    with suppress(ValueError):
        if isinstance(value := json.loads(text.lower()), int | float):
            return value
    return None if text == "__HIVE_DEFAULT_PARTITION__" else text


@contextmanager
def _opened(file: str) -> Iterator[Any]:
    parquet = import_extra("pyarrow.parquet", "parquet")
    options = {"buffer_size": _BUFFER, "pre_buffer": False, "page_checksum_verification": True}
    with _blaming(file), parquet.ParquetFile(file, **options) as opened:
        yield opened


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, import_extra("pyarrow", "parquet").ArrowException) as error:
        raise InputError(f"{path} is damaged, or is not Parquet: {error}") from error


def _piece(table: Any, partition: dict[str, Any]) -> Any:
    """The table with its folders' columns. If it has arrays of a fixed size, a dict of columns."""
    pyarrow = import_extra("pyarrow", "parquet")
    for name, value in partition.items():
        if name not in table.column_names:
            column = pyarrow.repeat(float("nan") if value is None else value, len(table))
            table = table.append_column(name, column)
    matrices = {
        name: _matrix(column.combine_chunks())
        for name, column in zip(table.column_names, table.columns, strict=True)
        if pyarrow.types.is_fixed_size_list(column.type)
    }
    return (
        dict(zip(table.column_names, table.columns, strict=True)) | matrices if matrices else table
    )


def _matrix(lists: Any) -> Any:
    width = lists.type.list_size
    entries = lists.values.slice(lists.offset * width, len(lists) * width)
    values = entries.to_numpy(zero_copy_only=False).reshape(len(lists), width)
    absent = lists.is_null().to_numpy(zero_copy_only=False)[:, None]
    return (
        np.ma.array(values, mask=np.broadcast_to(absent, values.shape)) if absent.any() else values
    )
