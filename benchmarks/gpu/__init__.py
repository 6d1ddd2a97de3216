"""Large fits on JAX's default device, beside optimistix and PyTorch on the same one."""

import jax

from benchmarks.contest import show
from benchmarks.gpu import bandwidth, race
from benchmarks.gpu.problems import each_problem


def run(quick):
    device = jax.devices()[0]
    print(f"Device: {device.device_kind} ({device.platform}), in float64.\n")
    peers, floor = race.installed_peers(), bandwidth.measure(2**26 if quick else 2**32)
    fits, passes = [], []
    for problem in each_problem(shrink=1_000 if quick else 1):
        fits += race.rows(problem, peers)
        if not problem.batched:
            passes.append(bandwidth.row(problem, floor))
    show(fits, race.HEADER)
    print(f"The device's memory gives {floor / 1e9:,.0f} GB/s.\n")
    show(passes, bandwidth.HEADER)
