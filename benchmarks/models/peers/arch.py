"""arch's GARCH from its own start, with the same first variance and plain standard errors."""

from arch import arch_model


def prepare(model, data):
    def job(tolerance):
        result = arch_model(data["y"], rescale=False).fit(
            disp="off", backcast=data["y"].var(), cov_type="classic", tol=tolerance
        )
        return result.params.to_numpy(), result.std_err

    return job
