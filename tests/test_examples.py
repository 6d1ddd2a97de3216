"""Run each example, and hold its results to theory, to the simulated truth or to NumPy."""

import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives a script's variables and what it ``printed``, having checked the files it wrote."""
    jax.config.update("jax_disable_most_optimizations", True)  # compiling is most of the time
    monkeypatch.chdir(tmp_path)

    def example(name, *files, folder=()):
        monkeypatch.setattr(sys, "argv", [name, *folder])
        variables = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
        written = [path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size]
        assert {path.relative_to(tmp_path).as_posix() for path in written} == set(files)
        return SimpleNamespace(**variables, printed=capsys.readouterr().out)

    yield example
    pyplot.close("all")


def test_every_example_is_in_the_index():
    index = (ROOT / "docs" / "examples.md").read_text()
    listed = set(re.findall(r"\.\./examples/(\w+\.py)", index))
    assert listed == {path.name for path in ROOT.glob("examples/*.py")}


def test_the_demo(run):
    printed = run("demo").printed
    assert re.search(r"mu +9\.833.*\nsigma +0\.850", printed)
    assert "1,000,000 observations" in printed
    assert printed.count("(converged) agrees with the closed form") == 3


def test_the_tour(run):
    tour = run("tour", "tour.png")
    for marks in ([82], [82, 72]):
        a, b, c = stats.norm.pdf(np.c_[marks], [80, 70, 90], [10, 10, 5]).prod(axis=0)
        assert f"{marks}: A {a:.3g}, B {b:.3g}, C {c:.3g}. Course A." in tour.printed
    assert (tour.single.params["mu"], tour.single.se["mu"]) == pytest.approx((20, 1))
    assert_allclose(list(tour.ascent.params.values()), [tour.x.mean(), tour.x.std()], atol=1e-3)
    assert tour.printed.count("(converged) agrees with the closed form") == 2
    assert tour.share.params["p"] == pytest.approx(tour.flips.mean())
    assert tour.posterior.params["p"] == pytest.approx((tour.flips.sum() + 4) / 48)
    error = tour.study.bias_se["variance"]
    assert (abs(tour.study.bias["variance"] + 1 / tour.sizes) < 3 * error).all()
    assert (abs(tour.corrected) < 4 * error).all()


def test_the_gallery_draws_the_manuals_pictures(run):
    names = ["images/gallery.png", "images/readme.png"]
    gallery = run("gallery", *names, folder=["images"])
    assert all(ax.has_data() for ax in gallery.axes.flat)


def test_lifetimes(run):
    job = run("lifetimes", "lifetimes.png", "lifetimes.tex")
    data = stats.CensoredData.right_censored(job.bearings.hours, ~job.bearings.failed)
    law = stats.weibull_min(*stats.weibull_min.fit(data, 2, floc=0, scale=900))
    assert job.ranking.best == "Weibull"
    assert job.life10.estimate == pytest.approx(law.ppf(0.1), rel=1e-4)
    assert job.life10.lower < stats.weibull_min(1.8, scale=900).ppf(0.1) < job.life10.upper


def test_choice(run):
    job = run("choice", "choice.tex")
    x = job.trips[["price", "hours", "changes"]].to_numpy().reshape(-1, 3, 3)
    beta = np.array(list(job.full.params.values()))
    shares = special.softmax(x @ beta, axis=1)
    centred = x - np.einsum("ta,tak->tk", shares, x)[:, None]
    scores = centred.reshape(-1, 3)[job.trips.chosen].reshape(150, 8, 3).sum(axis=1)
    bread = np.linalg.inv(np.einsum("ta,tak,tal->kl", shares, centred, centred))
    cov = bread @ scores.T @ scores @ bread * 150 / 149
    slope = np.array([-beta[1] / beta[0] ** 2, 1 / beta[0], 0])
    assert_allclose(scores.sum(axis=0), 0, atol=1e-3)
    assert job.pay.se == pytest.approx(np.sqrt(slope @ cov @ slope), rel=1e-5)
    assert job.pay.lower < 1.8 / 0.15 < job.pay.upper


def test_signal_and_background(run):
    job = run("signal_and_background", "signal_and_background.png")
    (signal, background, slope, width), mass = job.fit.params.values(), job.data["mass"]
    falling = stats.truncexpon.pdf(mass, 60 * slope, scale=1 / slope)
    events = np.log(signal * stats.norm.pdf(mass, 25, width) + background * falling).sum()
    constraint = stats.norm.logpdf(job.data["measured_width"], width, 0.2)
    assert job.fit.loglik == pytest.approx(events - signal - background + constraint)
    assert signal + background == pytest.approx(len(mass))
    assert abs(signal - 80) < 3 * job.fit.se["signal"]
    assert len(job.pulls) == 200
    assert (job.pulls.mean(), job.pulls.std()) == pytest.approx((0, 1), abs=0.2)


def test_subjects(run):
    job = run("subjects", "subjects.csv", "subjects.png")
    saved = pd.read_csv("subjects.csv", index_col="subject")
    assert list(saved.index[saved.status != "converged"]) == ["s07"]
    assert ((saved.threshold - job.thresholds).abs() / saved["se(threshold)"]).max() < 3.5
    own = job.trials[job.trials.subject == "s01"]
    sign, level = np.where(own.seen, 1, -1), own.level.to_numpy()
    best = optimize.minimize(
        lambda p: -special.log_expit(sign * (level - p[0]) / p[1]).sum(), [0, 0.5]
    )
    assert_allclose(saved.loc["s01", ["threshold", "spread"]].to_numpy(float), best.x, atol=1e-4)


def test_garch(run):
    job = run("garch", "garch.png", "garch.tex")
    mu, omega, alpha, beta = job.fit.params.values()
    errors, variances = np.array(job.returns) - mu, [np.var(job.returns)]
    for error in errors[:-1]:
        variances.append(omega + alpha * error**2 + beta * variances[-1])
    assert job.fit.loglik == pytest.approx(stats.norm.logpdf(errors, 0, np.sqrt(variances)).sum())
    assert abs(job.persistence.estimate - 0.97) < 2 * job.persistence.se
    assert "sandwich" in Path("garch.tex").read_text()
