"""A regression on Parquet files far larger than the memory that the fit uses."""

import multiprocessing
import tempfile
import time
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from jax import nn
from tabulate import tabulate

import mlefit as ml
from benchmarks.memory import peak_bytes
from mlefit._streams import parquet

_FILE_ROWS = 2_000_000
_TRUTH = np.array([-0.5, 0.8, -0.4, 0.2, 0.1])
_NAMES = ["x1", "x2", "x3", "x4"]


def logit(p, d):
    eta = p["intercept"] + jnp.column_stack([d[name] for name in _NAMES]) @ p["beta"]
    return d["y"] * eta - nn.softplus(eta)


def write(file, rows, seed):
    """Sorted by the response, and with a column that the model does not read."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((len(_NAMES), rows), np.float32)
    y = rng.logistic(size=rows) < _TRUTH[0] + _TRUTH[1:] @ x
    order = np.argsort(y, kind="stable")
    columns = dict(zip(_NAMES, x[:, order], strict=True)) | {"y": y[order].astype(np.int8)}
    pq.write_table(pa.table(columns | {"id": order}), file, use_dictionary=["y"])


def fit_files(files):
    """Runs in a process of its own, whose peak is then this job's."""
    passes, read = [], parquet.read
    parquet.read = lambda *arguments: passes.append(1) or read(*arguments)
    began = time.perf_counter()
    params = {"intercept": 0.0, "beta": np.zeros(len(_NAMES))}
    fit = ml.fit(logit, params, ml.stream(files), progress=False)
    seconds, peak = time.perf_counter() - began, peak_bytes()
    began = time.perf_counter()
    for _ in read(files, [*_NAMES, "y"]):
        pass
    reading = time.perf_counter() - began
    off = fit.verify({"intercept": _TRUTH[0], "beta": _TRUTH[1:]}).max_error_in_se
    return [fit.nobs, seconds, 1e9 * seconds / fit.nobs, len(passes), reading, peak / 2**30, off]


def run(quick):
    header = ["rows", "s", "ns a row", "passes", "one bare read, s", "peak, GiB", "off truth, se"]
    rows, count = (_FILE_ROWS // 20, 10) if quick else (_FILE_ROWS, 100)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{i:03}.parquet") for i in range(count)]
        with multiprocessing.get_context("spawn").Pool(maxtasksperchild=1) as pool:
            pool.starmap(write, [(file, rows, i) for i, file in enumerate(files)])
            table = [pool.apply(fit_files, [own]) for own in (files[: count // 10], files)]
    print(tabulate(table, header, "pipe", floatfmt=".3g", intfmt=","))
