"""Which peers are not worth running at the next size, since they cannot be the fastest."""

from benchmarks.models.tools import is_peer

_SLOW = 10.0  # seconds


def outrun(results, before, n):
    """Why ``before``, a peer's cell at the last size, rules it out at ``n``, if it does."""
    size, status = before["n"], before["status"]
    if status.startswith("dropped"):
        return status
    if status.startswith("over") or (status != "ok" and size >= 100_000):
        return f"dropped: {status} at n = {size:,}"
    if status != "ok" or size < 10_000:
        return None

    def expected(cell, call):
        return cell[call] + (n / size - 1) * cell["repeat"]

    def lag(call):
        rivals = results.agreeing(before["model"], size, is_peer)
        return expected(before, call) / min(expected(cell, call) for cell in rivals)

    # Fixed costs blur the order at small sizes, so there it takes a wide gap to rule a peer out.
    allowed = 30 if size < 100_000 else 1.5 if expected(before, "repeat") < _SLOW else 1
    if min(lag("first"), lag("repeat")) > allowed:
        return f"dropped: {lag('repeat'):.1f} times the fastest peer's repeat at n = {size:,}"
    return None
