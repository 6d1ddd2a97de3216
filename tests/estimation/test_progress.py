"""The progress bar and Ctrl-C."""

import signal
import subprocess
import sys

import pytest
from jax.scipy import stats

import mlefit as ml

ENDLESS = """
import signal
import mlefit as ml, numpy as np, optax

def loglik(p, x):
    return -((x - p["mu"]) ** 2)

signal.signal(signal.SIGINT, signal.default_int_handler)
x = np.arange(300_007.0)
try:
    ml.fit(loglik, {"mu": 0.0}, x, optimizer=optax.sgd(1e-9), max_steps=10**9)
except KeyboardInterrupt:
    print(ml.fit(loglik, {"mu": 0.0}, x, progress=False).params["mu"])
"""


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), (None, False)])
def test_a_short_fit_shows_a_bar_only_on_request(capsys, progress, shown):
    model = lambda p, x: stats.norm.logpdf(x, p["mu"]), {"mu": 0.0}, [9, 9.5, 11]
    ml.fit(*model, progress=False)  # compiles
    ml.fit(*model, progress=progress)
    out, err = capsys.readouterr()
    assert (out, "mlefit" in err) == ("", shown)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_a_long_fit_shows_a_bar_and_stops_on_ctrl_c():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", ENDLESS], **pipes) as process:
        try:
            assert any("mlefit" in line and "loglik " in line for line in process.stderr)
            process.send_signal(signal.SIGINT)
            next_fit, _ = process.communicate(timeout=120)
        finally:
            process.kill()
    assert float(next_fit) == pytest.approx(150_003)
