"""Read chosen columns of Parquet files, a bounded number of rows at a time."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mlefit._errors import InputError, import_extra, listing

_ROWS = 2**17
_NUMBERS = 2**20  # in a batch
_BUFFER = 2**18  # bytes a column; without one, a whole row group is read at once


def example(paths: Sequence[Any]) -> Any:
    """A table with the first file's columns and no rows."""
    file, partition = _files(paths)[0]
    with _opened(file) as opened:
        return _with_partition(opened.schema_arrow.empty_table(), partition)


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
                yield file, _with_partition(pyarrow.Table.from_batches([batch]), partition)
            if count != opened.metadata.num_rows:
                raise OSError(f"it has {count:,} of its {opened.metadata.num_rows:,} rows")


def _files(paths: Sequence[Any]) -> list[tuple[str, dict[str, Any]]]:
    """Each file, with the columns that folders such as ``year=2024`` give it."""
    datasets, files = import_extra("pyarrow.dataset", "parquet"), []
    for path in (os.path.abspath(os.path.expanduser(path)) for path in paths):
        if not os.path.exists(path):
            raise InputError(f"There is no file or folder {path}.")
        with _blaming(path):
            fragments = list(datasets.dataset(path, partitioning="hive").get_fragments())
        if not fragments:
            raise InputError(f"There are no Parquet files in {path}.")
        for fragment in sorted(fragments, key=lambda fragment: fragment.path):
            keys = datasets.get_partition_keys(fragment.partition_expression)
            files.append((fragment.path, keys))
    return files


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


def _with_partition(table: Any, partition: dict[str, Any]) -> Any:
    pyarrow = import_extra("pyarrow", "parquet")
    for name, value in partition.items():
        if name not in table.column_names:
            table = table.append_column(name, pyarrow.repeat(value, len(table)))
    return table
