"""PyTorch's L-BFGS with a strong Wolfe search, and the Hessian by autograd.

It has no batched form, so a batch is one problem: the sum of the separate losses.
"""

import jax
import torch

_DEVICE = "cpu" if jax.default_backend() == "cpu" else "cuda"
if _DEVICE == "cuda" and not torch.cuda.is_available():
    raise ImportError("this build of PyTorch cannot use the GPU")


def student(z, y):
    df = z[0].exp()
    constant = torch.lgamma(df / 2) - torch.lgamma((df + 1) / 2) + z[0] / 2 + z[2]
    precision = (-z[0] - 2 * z[2]).exp()
    return (df + 1) / 2 * torch.log1p(precision * (y - z[1]).square()).mean() + constant


def logit(z, X, y):
    return torch.nn.functional.binary_cross_entropy_with_logits(X @ z, y)


def gumbel(z, y):
    standard = (y - z[:, :1]) * (-z[:, 1:]).exp()
    return ((standard + (-standard).exp()).mean(dim=1) + z[:, 1]).sum()


# Each loss of the free coordinates, and which of those are logarithms.
_LOSSES = {"student": (student, [0, 2]), "logit": (logit, []), "gumbel": (gumbel, [1])}


def to_device(data):
    return {name: torch.from_numpy(array).to(_DEVICE) for name, array in data.items()}


def solver(problem):
    loss, logarithms = _LOSSES[problem.model.loglik.__name__]
    start = torch.from_numpy(problem.start()).to(_DEVICE)

    def solve(data, tolerance):
        z = start.clone().requires_grad_()
        optimizer = torch.optim.LBFGS(
            [z],
            max_iter=500,
            tolerance_grad=tolerance,
            tolerance_change=0,
            history_size=10,
            line_search_fn="strong_wolfe",
        )

        def closure():
            optimizer.zero_grad()
            value = loss(z, **data)
            value.backward()
            return value

        optimizer.step(closure)
        (gradient,) = torch.autograd.grad(loss(z, **data), z, create_graph=True)
        hessian = [
            torch.autograd.grad(g.sum(), z, retain_graph=True)[0] for g in gradient.unbind(-1)
        ]
        torch.linalg.inv_ex(torch.stack(hessian, -1)).inverse.cpu()
        values = z.detach().clone()
        values[..., logarithms] = values[..., logarithms].exp()
        return values.cpu().numpy()

    return solve
