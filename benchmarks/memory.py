"""This process's memory. ``getrusage`` will not do, as a child inherits its parent's peak."""

import re
from pathlib import Path

import numpy as np


def peak_bytes():
    return _bytes("VmHWM")


def reset_peak():
    """Forget the process's peak memory, and give its present size."""
    if (control := Path("/proc/self/clear_refs")).exists():
        control.write_text("5")
    return _bytes("VmRSS")


def _bytes(name):
    if not (status := Path("/proc/self/status")).exists():  # only Linux has it
        return np.nan
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", status.read_text())[1])
