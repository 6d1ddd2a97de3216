"""``profile``, ``surface``, ``convergence`` and ``bias``, against the normal's closed forms."""

import numpy as np
import pytest
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose
from scipy import optimize, stats

import mlefit as ml

START = {"mu": -1.0, "sigma": 2.0}


def fall(x, mu, sigma):
    """The log-likelihood below its maximum."""
    ratio = x.var() / sigma**2
    return len(x) / 2 * (ratio - np.log(ratio) - 1 + (mu - x.mean()) ** 2 / sigma**2)


def labelled_contours(ax):
    (lines,) = [own for own in ax.collections if isinstance(own, ContourSet) and own.labelTexts]
    return lines


@pytest.mark.parametrize("level", [0.8, 0.9999])
def test_a_profile_and_its_interval(normal, sample, ax, level):
    assert ml.plot.profile(normal, "mu", level, ax=ax) is ax
    mu, heights = ax.lines[0].get_data()
    assert_allclose(heights, -25 * np.log1p((mu - sample.mean()) ** 2 / sample.var()), atol=1e-4)
    cut = stats.chi2.ppf(level, 1)
    half = sample.std() * np.sqrt(np.expm1(cut / 50))
    shaded = ax.collections[0].get_paths()[0].vertices[:, 0]
    assert_allclose([shaded.min(), shaded.max()], sample.mean() + np.array([-half, half]), 1e-4)
    assert ax.lines[1].get_ydata()[0] == pytest.approx(-cut / 2)


def test_the_profile_of_a_function(normal, sample, ax, legend_of):
    def variance(p):
        return p["sigma"] ** 2

    values, heights = ml.plot.profile(normal, variance, ax=ax).lines[0].get_data()
    assert_allclose(heights, -fall(sample, sample.mean(), np.sqrt(values)), atol=1e-4)
    lower, upper = (
        optimize.brentq(lambda v: fall(sample, sample.mean(), v**0.5) - 1.92073, sample.var(), end)
        for end in (0.1, 10)
    )
    assert legend_of(ax)[1] == f"95% interval: {lower:.3f} to {upper:.3f}"
    assert ax.get_xlabel() == "variance"


@pytest.mark.parametrize("rows", [50, 40_000])
def test_contours_are_the_edges_of_joint_regions(rng, ax, rows):
    x = rng.normal(size=rows)
    fit = ml.Normal().fit(x, start=START)
    assert ml.plot.surface(fit, "mu", "sigma", ax=ax) is ax
    lines = labelled_contours(ax)
    assert [text.get_text() for text in lines.labelTexts] == ["68%", "95%", "99%"]
    for path, level in zip(lines.get_paths(), [0.6827, 0.95, 0.99], strict=True):
        assert_allclose(stats.chi2.cdf(2 * fall(x, *path.vertices.T), 2), level, atol=0.01)
    assert_allclose(ax.lines[0].get_data(), list(fit.history.params.values()))
    assert_allclose(ax.lines[-1].get_xydata(), [[x.mean(), x.std()]], atol=1e-5)


def test_a_large_profile_is_interpolated_faithfully(rng, ax):
    x = rng.normal(size=40_000)
    sigma, heights = ml.plot.profile(ml.Normal().fit(x), "sigma", ax=ax).lines[0].get_data()
    assert_allclose(heights, -fall(x, x.mean(), sigma), atol=1e-3)


def test_a_failed_fit_shows_its_path_and_no_confidence(sample, ax):
    with pytest.raises(ml.FitError) as caught:
        ml.Normal().fit(sample, start=START, max_steps=2)
    fit = caught.value.fit
    grid = np.linspace(-2, 1, 41), np.linspace(0.8, 3, 41)
    lines = labelled_contours(ml.plot.surface(fit, "mu", "sigma", *grid, ax=ax))
    for path, level in zip(lines.get_paths(), lines.levels, strict=True):
        assert_allclose(-fall(sample, *path.vertices.T), level, rtol=0.02)
    assert not any("%" in text.get_text() for text in ax.texts)
    assert ax.get_title().startswith("max_steps")
    assert_allclose(ax.lines[0].get_data(), list(fit.history.params.values()))


def test_a_collapsing_fit_is_framed_within_its_bounds(ax):
    fit = ml.Normal().fit(np.ones(50), on_failure="return")
    low, high = ml.plot.surface(fit, "mu", "sigma", ax=ax).get_ylim()
    assert low == 0
    assert high > fit.history.params["sigma"].max()


def test_convergence_is_the_largest_error_in_standard_errors(normal, sample, ax, legend_of):
    early = ml.Normal().fit(sample, start=START, max_steps=2, on_failure="return")
    exact = {"mu": sample.mean(), "sigma": sample.std()}
    assert ml.plot.convergence({"early": early, "full": normal}, exact, ax=ax) is ax
    for line, fit in zip(ax.lines[:2], [early, normal], strict=True):
        errors = [abs(fit.history.params[name] - exact[name]) for name in exact]
        expected = (errors * np.sqrt([[50], [100]]) / sample.std()).max(axis=0)
        assert_allclose(line.get_ydata(), expected, rtol=1e-5, atol=1e-15)
    assert legend_of(ax) == ["early (max_steps)", "full"]


def test_without_standard_errors_convergence_is_in_plain_units(sample, ax):
    early = ml.Normal().fit(sample, start=START, max_steps=2, on_failure="return")
    line = ml.plot.convergence({"early": early}, {"mu": 0.5}, ax=ax).lines[0]
    assert_allclose(line.get_ydata(), abs(early.history.params["mu"] - 0.5))
    assert ax.get_ylabel() == "largest error"


def test_bias_with_monte_carlo_intervals(ax, legend_of):
    drawn = {50: [], 20: []}

    def sampler(truth, n, rng):
        drawn[n].append(rng.normal(size=n))
        return drawn[n][-1]

    def statistic(p):
        return {"_both": np.array([p["mu"], p["sigma"] ** 2])}

    # With cov=, samples are fitted one by one, so no batch is compiled.
    study = ml.simulate(ml.Normal(0, 1), [50, 20], 5, statistic, sampler=sampler, cov="opg")
    assert ml.plot.bias(study, "_both", ax=ax) is ax
    assert legend_of(ax) == ["_both[0]", "_both[1]"]
    errors = np.array([np.var(drawn[n], axis=1) - 1 for n in (20, 50)])
    line, _, (whiskers,) = ax.containers[1]
    assert_allclose(np.array(line.get_data(), float), [[20, 50], errors.mean(axis=1)], atol=1e-5)
    lengths = np.ptp(whiskers.get_segments(), axis=1)[:, 1]
    assert_allclose(lengths, 2 * 1.959964 * stats.sem(errors, axis=1), rtol=1e-4)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda fit: ml.plot.profile(fit, "nu"), "no parameter 'nu'"),
        (lambda fit: ml.plot.profile(fit, "mu", 95), "level must lie"),
        (lambda fit: ml.plot.surface(fit, "mu", "mu"), "two different"),
        (lambda fit: ml.plot.surface(fit, "mu", "sigma", [1, 1]), "two finite values"),
        (lambda fit: ml.plot.surface(ml.FitError("", fit), "mu", "sigma"), "error.fit"),
        (lambda fit: ml.plot.convergence([fit], {"mu": 0}), "fits by name"),
        (lambda fit: ml.plot.convergence({"a": fit}, {}), "at least one free"),
        (ml.plot.bias, "ml.simulate"),
    ],
)
def test_bad_arguments_are_refused(normal, draw, message):
    with pytest.raises(ml.InputError, match=message):
        draw(normal)
