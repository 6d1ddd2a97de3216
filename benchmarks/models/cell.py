"""Measure one tool on one data set, in a process that has computed nothing yet."""

import multiprocessing
import time
import warnings

from benchmarks.contest import AGREEMENT, distances
from benchmarks.memory import peak_bytes, reset_peak

_PATIENCE = 0.5  # seconds to spend on repeats
_REPEATS = 20
_CHEAP = 2.0  # seconds; a longer call is not made merely to refine a figure


def measure(prepare, tool, first_try, reference, limit):
    """The cell's fields, from a fork that is ended after ``limit`` seconds.

    A fork has the imports and the data without paying for them again. The caller must never have
    run JAX or numba, so that each fork starts its own runtime and compiles everything.
    """

    def work():
        warnings.simplefilter("ignore")
        try:
            for fields in _measurements(prepare(), tool, first_try, reference):
                sender.send(fields)
        except Exception as error:  # one tool's failure is a result, and the others go on
            sender.send({"status": f"failed: {type(error).__name__}: {error}".splitlines()[0]})

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    worker, deadline = context.Process(target=work), time.monotonic() + limit
    worker.start()
    sender.close()
    fields = {}
    try:
        while receiver.poll(max(deadline - time.monotonic(), 0)):
            fields = receiver.recv()
        return fields if fields.get("status") == "ok" else {"status": f"over {limit} s"}
    except EOFError:
        return fields or {"status": "failed: the process died"}
    finally:
        worker.kill()
        worker.join()


def _measurements(job, tool, first_try, reference):
    """Ever better figures, so that a cell which is cut short keeps what it has."""
    tolerances = tool.tolerances

    def call(place):
        began = time.perf_counter()
        values, errors = job(tolerances[place])
        seconds = time.perf_counter() - began
        compared = reference is not None and values is not None
        return (
            seconds,
            float(distances(values, *reference).max()) if compared else 0.0,
            (values, errors),
        )

    place = first_place = tolerances.index(first_try)
    resident = reset_peak()
    first, distance, answer = call(place)
    fields = {"first": first, "memory": peak_bytes() - resident}
    if reference is None:
        fields["answer"] = answer

    repeats = []
    while distance > AGREEMENT and place + 1 < len(tolerances):
        place += 1
        seconds, distance, _ = call(place)
        repeats = [seconds]
    while distance <= AGREEMENT and 0 < place <= first_place and min([first, *repeats]) < _CHEAP:
        seconds, looser, _ = call(place - 1)
        if looser > AGREEMENT:
            break
        place, distance, repeats = place - 1, looser, [seconds]
    fields |= {"tolerance": tolerances[place], "distance": distance}
    fields["status"] = "ok" if distance <= AGREEMENT else "disagrees"

    def figures():
        repeat = min(repeats or [first])
        note = "" if repeats else "one call only"
        return fields | {"repeat": repeat, "first": max(fields["first"], repeat), "note": note}

    yield figures()
    if not tool.compiles and first > _CHEAP:  # a repeat would take just as long
        return
    while sum(repeats) < _PATIENCE and len(repeats) < _REPEATS:
        repeats.append(call(place)[0])
    yield figures()
    # The first call had another tolerance. Where it is cheap to tell, allow for the difference.
    if place != first_place and min(repeats) < _CHEAP:
        fields["first"] += min(repeats) - call(first_place)[0]
        yield figures()
