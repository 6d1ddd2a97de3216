"""Print the tables of the suite `models` as Markdown, and draw its chart."""

import argparse
from pathlib import Path

from benchmarks.models import chart, tables
from benchmarks.models.results import FULL_RUN, Results

CHART = Path(__file__).parents[2] / "docs" / "images" / "models.png"

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.models.report", description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=FULL_RUN)
    parser.add_argument("--chart", type=Path, default=CHART, help="the PNG file to write")
    options = parser.parse_args()
    if not options.results.exists():
        parser.error(f"{options.results} does not exist: run `python -m benchmarks models` first")
    results = Results(options.results)
    print(tables.headlines(results) + tables.all_cells(results), end="")
    chart.draw(results, options.chart)
