"""Ten models at several sizes, through each of mlefit's routes and beside its peers.

To profile one fit in the current process::

    from benchmarks.models import routes
    from benchmarks.models.statements import MODELS

    model = MODELS["poisson"]
    job = routes.arrays(model, model.data(1_000_000))  # or frame, family, regress
    job()
"""
