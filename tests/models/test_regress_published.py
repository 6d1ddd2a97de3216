"""Regressions with answers from other programs, each as one call."""

import json
from pathlib import Path

import numpy as np
import pytest

import mlefit as ml

pd = pytest.importorskip("pandas")
pytest.importorskip("formulaic")

PUBLISHED = Path(__file__).parents[3] / "shared" / "data" / "published"
SPECTOR, PUBLISHING = "GRADE ~ GPA + TUCE + PSI", "fem + mar + kid5 + phd + ment"
CASES = {
    "poisson_ships": (
        "incidents ~ type + year + period",
        ml.Poisson(),
        {"offset": "np.log(service)"},
    ),
    "negbin_quine": ("Days ~ Eth + Sex + Age + Lrn", ml.NegativeBinomial(), {}),
    "logit_spector": (SPECTOR, ml.Bernoulli(), {}),
    "probit_spector": (SPECTOR, ml.Bernoulli(), {"link": "probit"}),
    "weibull_aft_lung": ("time ~ age + sex + ph_ecog", ml.Weibull(), {"event": "event"}),
    "tobit_affairs": ("affairs ~ .", ml.Normal(), {"censored_at": (0, np.inf)}),
    "zip_biochemists": (
        f"art ~ {PUBLISHING}",
        ml.ZeroInflated(ml.Poisson()),
        {"zero": f"~ {PUBLISHING}"},
    ),
    "cluster_petersen": ("y ~ x", ml.Normal(), {"cluster": "firm"}),
}


def published_name(label):
    """``beta[x]`` is published as ``x`` or ``count_x``, and ``zero[x]`` as ``zero_x``."""
    parameter, _, term = label.removesuffix("]").partition("[")
    return {"beta": term, "zero": f"zero_{term}", "size": "theta", "shape": "sigma"}.get(
        parameter, label
    )


def errors(case):
    """The worst errors: of estimates in standard errors, of those relatively, and of loglik."""
    if not PUBLISHED.is_dir():
        pytest.skip("The published data sets are not beside this checkout.")
    expected = json.loads((PUBLISHED / case / "expected.json").read_text())
    formula, family, options = CASES[case]
    fit = ml.regress(formula, pd.read_csv(PUBLISHED / case / "data.csv"), family, **options)
    assert (fit.status, fit.nobs) == ("converged", expected["nobs"])

    table = fit.to_frame()
    if "shape" in table.index:  # survreg reports its reciprocal
        shape, se = table.loc["shape", ["estimate", "se"]]
        table.loc["shape", ["estimate", "se"]] = 1 / shape, se / shape**2
    table = table.rename(index=published_name)
    params, se = (
        pd.Series(expected[key]).rename(lambda name: name.removeprefix("count_"))
        for key in ("params", "se_cluster" if "cluster" in options else "se")
    )
    assert set(table.index) == set(params.index)
    return (
        ((table["estimate"] - params) / se).abs().max(),
        (table["se"] / se - 1).abs().max(),
        abs(fit.loglik - expected["loglik"]),
    )


@pytest.mark.parametrize("case", CASES)
def test_published(case):
    estimates, standard_errors, loglik = errors(case)
    assert estimates < 1e-5
    assert standard_errors < 1e-5
    assert loglik < 1e-8
