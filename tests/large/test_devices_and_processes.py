"""In memory, streamed, on four devices and in two processes, the fit is the same."""

import json
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mlefit as ml

WORKER = str(Path(__file__).with_name("worker.py"))
worker = SimpleNamespace(**runpy.run_path(WORKER))


def run(*commands, **environment):
    environment = os.environ | {"JAX_PLATFORMS": "cpu"} | environment
    processes = [
        subprocess.Popen([sys.executable, WORKER, *words], stdout=subprocess.PIPE, env=environment)
        for words in commands
    ]
    try:
        return [json.loads(p.communicate(timeout=200)[0].splitlines()[-1]) for p in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.fixture(scope="module")
def data():
    return worker.draw()


@pytest.fixture(scope="module")
def two_processes():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    return run([address, "0"], [address, "1"])


def assert_agree(found, expected):
    (values, se), (expected_values, expected_se) = np.array(found), np.array(expected)
    assert (abs(values - expected_values) < 1e-6 * expected_se).all()
    np.testing.assert_allclose(se, expected_se, rtol=1e-5)


def test_four_devices(data):
    (found,), expected = run([], JAX_NUM_CPU_DEVICES="4"), worker.fitted(data)
    assert found["count"] == 4
    exact = np.linalg.lstsq(data["x"], data["y"])[0]
    assert_agree([expected[0][:2], expected[1][:2]], [exact, expected[1][:2]])
    assert_agree(worker.fitted(worker.in_blocks(data)), expected)
    for way in ("memory", "stream", "accelerator"):
        assert_agree(found[way], expected)
    np.testing.assert_allclose(found["many"], data["y"][1:].reshape(600, -1).mean(1), atol=1e-9)


def test_uneven_shards_give_every_process_the_whole_data_s_fit(data, two_processes):
    first, second = two_processes
    for way in ("shards", "one streams", "one is empty", "afterwards"):
        assert first[way] == second[way]
        assert_agree(first[way], worker.fitted(data))
    spread = data["y"].std()
    errors = spread / np.sqrt([worker.ROWS, 2 * worker.ROWS])
    assert_agree(first["family"], [[data["y"].mean(), spread], errors])
    plain = ml.fit(worker.loglik, worker.PARAMS, data)
    expected = ml.lr_test(plain.refit({"beta[0]": 1.0}), plain).statistic
    assert first["ratio"] == second["ratio"] == pytest.approx(expected, abs=1e-6)


def test_bad_input_on_one_process_stops_both(two_processes):
    for found in two_processes:
        assert all(found[case].startswith("InputError") for case in ("missing", "no file"))
        assert "data['y'] is missing in row 7" in found["missing"]
        assert "no file or folder" in found["no file"]
        assert "the values that it holds" in found["local mean"]
    assert "Process 1 stopped" in two_processes[0]["missing"]


def test_a_lost_process_ends_in_an_error(two_processes):
    assert two_processes[0]["lost"].startswith("RuntimeError: The fit has lost contact")


def test_one_process_alone_may_call_sharded(data):
    assert_agree(worker.fitted(ml.sharded(data)), worker.fitted(data))
