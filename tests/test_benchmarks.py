"""Keep the benchmarks running: tiny sizes, no peers, and nothing asserted about time."""

import sys
from pathlib import Path

import jax
import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[1]))  # the benchmarks are not installed

from benchmarks.gpu import bandwidth, problems
from benchmarks.models import pruning, suite, tables
from benchmarks.models.results import Results
from benchmarks.models.statements import MODELS


@pytest.fixture(autouse=True)
def unoptimised(monkeypatch):
    """Compilation is most of these tests' time."""
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_peers_get_the_same_start_and_function(model):
    start = model.natural(model.free_start(), np)
    np.testing.assert_allclose(model.flat(start), model.flat(model.start))
    assert jax.eval_shape(model.loglik, start, model.data(7)).shape == (7,)


def test_the_suite_runs_and_two_routes_agree(tmp_path, capsys):
    path = tmp_path / "results.json"
    suite.run(quick=True, only=["poisson"], tools=["mlefit-regress"], into=path)
    assert [cell["status"] for cell in Results(path).cells] == ["ok", "ok"]
    assert "| Poisson" in capsys.readouterr().out


def test_a_peer_that_disagrees_is_not_the_fastest(tmp_path):
    results = Results(tmp_path / "results.json")
    for tool, status, seconds in [
        ("mlefit-arrays", "ok", 1),
        ("scipy", "disagrees", 0.5),
        ("glum", "ok", 4),
    ]:
        times = {"first": seconds, "repeat": seconds}
        results.add({"model": "logit", "n": 1_000_000, "tool": tool, "status": status, **times})
    headlines = " ".join(tables.headlines(results).split())
    assert "| glum | 4 | 4.00 | **missed** |" in headlines
    assert "| glum | 4 | 4.00 | met |" in headlines
    assert "disagrees" in tables.all_cells(results)
    dropped = [bool(pruning.outrun(results, cell, 10_000_000)) for cell in results.cells[1:]]
    assert dropped == [True, False]


def test_the_gpu_jobs_run_on_any_device():
    for problem in problems.each_problem(shrink=20_000):
        values, se = problems.fit(problem, problems.to_device(problem.data))
        assert np.all(abs(values - problems.fit(problem, problem.data)[0]) < 1e-4 * se)
        if "X" in problem.data:
            assert len(bandwidth.row(problem, bandwidth.measure(2**10))) == len(bandwidth.HEADER)
