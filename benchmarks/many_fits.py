"""Thousands of small fits: extreme values, a bootstrap, learning models, and their memory."""

import multiprocessing
import time

import jax
import jax.numpy as jnp
import numba
import numpy as np
import statsmodels.api as sm
from iminuit import Minuit
from scipy import stats

import mlefit as ml
from benchmarks.contest import contest, show, timed
from benchmarks.logits import draw_logit, logit_rows, ours
from benchmarks.memory import peak_bytes
from benchmarks.peers import optimistix_bfgs


def gev_rows(p, x):
    log_t = jnp.log1p(p[2] * (x - p[0]) / p[1])
    return -jnp.log(p[1]) - (1 + 1 / p[2]) * log_t - jnp.exp(-log_t / p[2])


@numba.njit(error_model="numpy")
def gev_cost(p, x):
    total = len(x) * np.log(p[1])
    for value in x:
        t = 1 + p[2] * (value - p[0]) / p[1]
        if t <= 0 or p[1] <= 0:
            return 1e10
        total += (1 + 1 / p[2]) * np.log(t) + np.exp(-np.log(t) / p[2])
    return total


def stations(count):
    """Each sample has a distribution of its own, so no one start suits them all."""
    rng = np.random.default_rng(2)
    loc, log_scale, shape = rng.uniform([0, -1, -0.2], [100, 3, 0.3], (count, 3)).T[..., None]
    return ml.GEV(loc, np.exp(log_scale), shape)


def extremes(count, truth, title):
    samples, few = truth.sample((count, 100), seed=3), max(count // 50, 10)
    scales = samples.std(axis=1) * np.sqrt(6) / np.pi
    starts = np.column_stack([samples.mean(axis=1) - 0.577 * scales, scales, np.full(count, 0.05)])

    def mine():
        fits = ml.GEV().fit_many(samples, progress=False)
        return [np.column_stack(list(part.values())) for part in (fits.params, fits.se)]

    def minuit(x, start):
        own = Minuit(lambda p: gev_cost(p, x), start)
        own.errordef, own.strategy, own.tol = Minuit.LIKELIHOOD, 0, 0.01
        return np.array(own.migrad().hesse().values)

    def scipy(x, start):
        shape, loc, scale = stats.genextreme.fit(x, -start[2], loc=start[0], scale=start[1])
        return loc, scale, -shape

    logs = np.column_stack([starts[:, 0], np.log(scales), starts[:, 2]])
    peers = {
        "optimistix, vmapped": optimistix_bfgs(
            gev_rows, lambda z: [z[0], jnp.exp(z[1]), z[2]], logs, samples, batched=True
        ),
        "iminuit loop, numba": lambda: list(map(minuit, samples, starts)),
        "scipy.stats loop, no errors": lambda: list(map(scipy, samples[:few], starts)),
    }
    share = {"scipy.stats loop, no errors": few / count}
    return contest(f"{count:,} GEV fits, n = 100, {title}", mine, peers, share)


def bootstrap(replications):
    x, y = data = draw_logit(np.random.default_rng(4), 1000, 5)

    def mine():
        fit = ours(logit_rows, {"beta": np.zeros(5)}, data)
        replicates = fit.bootstrap(replications, progress=False)
        return replicates.params["beta"].std(axis=0), fit.se["beta"]

    def statsmodels():
        start = sm.Logit(y, x).fit(disp=False).params
        draws = np.random.default_rng(0).integers(1000, size=(replications, 1000))
        models = (sm.Logit(y[rows], x[rows], check_rank=False) for rows in draws)
        return np.std([model.fit(start, disp=False, tol=1e-4).params for model in models], axis=0)

    return contest(
        f"{replications:,} bootstrap logits, n = 1,000", mine, {"statsmodels loop": statsmodels}
    )


def learning(p, data, mask):
    """A learner who moves the value of the chosen arm towards its reward."""

    def trial(values, row):
        choice, reward = row
        chance = jax.nn.log_softmax(p["sharpness"] * values)[choice]
        return values.at[choice].add(p["rate"] * (reward - values[choice])), chance

    return jax.lax.scan(trial, jnp.zeros(2), (data["choice"], data["reward"]))[1] * mask


def subjects(count):
    rng = np.random.default_rng(5)

    def subject():
        values, rate, sharpness, rows = np.zeros(2), rng.uniform(0.1, 0.6), rng.uniform(2, 6), []
        for trial in range(rng.integers(80, 240)):
            choice = int(rng.logistic() < sharpness * (values[1] - values[0]))
            reward = float(rng.random() < (0.75 if choice == trial // 30 % 2 else 0.25))
            values[choice] += rate * (reward - values[choice])
            rows.append((choice, reward))
        return dict(zip(["choice", "reward"], map(np.array, zip(*rows, strict=True)), strict=True))

    datasets = [subject() for _ in range(count)]
    params = {"rate": ml.interval(0.5, 0, 1), "sharpness": ml.positive(1.0)}
    run = timed(
        lambda: ml.fit_many(learning, params, datasets, starts=5, progress=False), repeats=1
    )
    return (
        f"{count} learning models, 5 starts each: first call {run.first:.1f} s, "
        f"repeat {run.repeat:.1f} s; {run.result!r}."
    )


def memory(count):
    """Runs in a process of its own, whose peak is then this job's."""
    samples, began = np.random.default_rng(6).gumbel(10, 2, (count, 50)), time.perf_counter()
    fits = ml.Gumbel().fit_many(samples, progress=False)
    seconds, peak = time.perf_counter() - began, peak_bytes()
    beyond = (peak - samples.nbytes) / 2**30
    return (
        f"{count:,} Gumbel fits, n = 50: {seconds:.0f} s, and a peak of {beyond:.2f} GiB "
        f"beyond the data; {fits!r}."
    )


def run(quick):
    shrink = 20 if quick else 1
    count = 10_000 // shrink
    rows = extremes(count, ml.GEV(10, 2, 0.1), "alike") + extremes(count, stations(count), "varied")
    show(rows + bootstrap(2_000 // shrink))
    print(subjects(200 // shrink), end="\n\n")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(memory, [1_000_000 // shrink]))
