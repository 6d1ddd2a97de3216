"""The file of results, which is rewritten after each cell."""

import json
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "results"
FULL_RUN = FOLDER / "models.json"
PARTIAL_RUN = FOLDER / "partial.json"
SCRIPT = "script"  # stands in place of n for a whole script


class Results:
    """Cells, each a dict with its ``model``, ``n``, ``tool`` and ``status``."""

    def __init__(self, path):
        self.path = Path(path)
        self.cells = json.loads(self.path.read_text()) if self.path.exists() else []

    def add(self, cell):
        earlier = self.find(cell["model"], cell["n"], cell["tool"])
        self.cells = [other for other in self.cells if other is not earlier] + [cell]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(self.cells, indent=1))

    def of(self, model, n):
        return [cell for cell in self.cells if (cell["model"], cell["n"]) == (model, n)]

    def find(self, model, n, tool):
        return next((cell for cell in self.of(model, n) if cell["tool"] == tool), None)

    def valid(self, model, n, tool):
        """The cell, if it has finished and agrees with mlefit."""
        cell = self.find(model, n, tool)
        return cell if cell and cell["status"] == "ok" else None

    def agreeing(self, model, n, counts):
        """The valid cells of the tools for which ``counts(tool)`` is true."""
        return [c for c in self.of(model, n) if counts(c["tool"]) and c["status"] == "ok"]

    def sizes(self, model):
        return sorted({cell["n"] for cell in self.cells if cell["model"] == model} - {SCRIPT})
