"""Hard, published and NIST problems. They carry other licences, so they are kept elsewhere."""

import subprocess
import sys
from pathlib import Path

import pytest

GRADER = Path(__file__).resolve().parents[2] / "shared" / "acceptance" / "run.py"


@pytest.mark.skipif(not GRADER.exists(), reason="../shared/acceptance is absent")
@pytest.mark.parametrize(
    "arguments", ["hard_problems", "published_problems", "nist_problems --allow 2"]
)
def test_problems_with_known_answers(arguments):
    command = [sys.executable, "-B", GRADER, *arguments.split()]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
