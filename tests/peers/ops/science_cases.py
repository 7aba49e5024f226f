import torch
from case import Case
from torch import linalg
from torch.utils.checkpoint import checkpoint


def near_identity(*shape):
    return torch.randn(shape) / (4 * shape[-1] ** 0.5) + torch.eye(shape[-1])


def shuffled(*shape):
    """Well conditioned, with a positive determinant, and in need of pivoting."""
    order = torch.randperm(shape[-1])
    if linalg.det(torch.eye(shape[-1])[order]) < 0:
        order[[0, 1]] = order[[1, 0]]
    return near_identity(*shape)[..., order, :]


def positive_definite(*shape):
    a = near_identity(*shape)
    return (a + a.mT) / 2


def slogdet(a):
    sign, logabsdet = linalg.slogdet(a)
    return sign.detach(), logabsdet


def cholesky(shape, **arguments):
    inputs = [positive_definite(*shape)]
    return Case("cholesky", lambda a: linalg.cholesky(a, **arguments), inputs, arguments)


def system(subject, function, a, columns, **arguments):
    case = Case(subject, function, [a, torch.randn(*a.shape[:-1], columns)], arguments)
    case.title += f", {columns} right-hand side" + "s" * (columns > 1)
    return case


def triangular(shape, columns, **arguments):
    def function(a, b):
        return linalg.solve_triangular(a, b, **{"upper": False} | arguments)

    return system("solve_triangular", function, near_identity(*shape), columns, **arguments)


def lbfgs_loss(name, w, data):
    if name == "rosenbrock":
        return ((1 - w[:-1]) ** 2 + 100 * (w[1:] - w[:-1] ** 2) ** 2).sum()
    if name == "bowl":
        return (data[0] * w**2).sum()
    return ((data[0] @ w).tanh() - data[1]).square().mean() + 0.01 * w.square().sum()


def lbfgs(inputs, loss, steps, fixed=False, **options):
    def iterates(start, *data):
        w = start.clone().requires_grad_()
        # tare's default for max_eval, with up to 20 iterations
        search = {} if fixed else {"line_search_fn": "strong_wolfe", "max_eval": 25}
        optimizer = torch.optim.LBFGS([w], **search | options)

        def closure():
            optimizer.zero_grad()
            value = lbfgs_loss(loss, w, data)
            value.backward()
            return value.detach()

        for _ in range(steps):
            optimizer.step(closure)
            yield w.detach().clone()
        if not fixed:  # tare also evaluates the point where a step ends
            yield torch.tensor(optimizer.state[w]["func_evals"])

    arguments = {"loss": loss, "steps": steps} | options | ({"fixed": True} if fixed else {})
    return Case("LBFGS", iterates, inputs, arguments, backward=False)


def recomputed(x, w):
    def block(h):
        return (torch.nn.functional.gelu(h @ w) @ w).tanh()

    return checkpoint(block, x, use_reentrant=False)


def tall_jacobian(x, a):
    return torch.autograd.functional.jacobian(lambda v: (a @ v.exp()).sin(), x, create_graph=True)


def checks():
    for shape in [(1, 1), (2, 3, 4, 4), (2, 37, 37), (130, 130)]:
        yield system("solve", linalg.solve, torch.randn(shape), 3)
        yield Case("inv", linalg.inv, [shuffled(*shape)])
        yield Case("det", linalg.det, [-shuffled(*shape)])
        yield Case("logdet", torch.logdet, [shuffled(*shape)])
        yield Case("slogdet", slogdet, [torch.randn(shape)])
        for upper in (False, True):
            yield cholesky(shape, upper=upper)
            yield triangular(shape, 2, upper=upper, unitriangular=shape[0] == 2)
    yield Case("logdet", torch.logdet, [torch.randn(8, 3, 3)])
    for a, b in [((2, 3, 3), (3,)), ((3, 3, 3), (3, 3)), ((2, 1, 3, 3), (4, 3, 2))]:
        yield Case("solve", linalg.solve, [torch.randn(a), torch.randn(b)])
    # PyTorch gives the factor's unread triangle a gradient too.
    for upper, part in [(False, torch.tril), (True, torch.triu)]:

        def function(factor, b, upper=upper, part=part):
            return torch.cholesky_solve(b, part(factor), upper=upper)

        yield system("cholesky_solve", function, near_identity(2, 19, 19), 3, upper=upper)

    valley = [torch.tensor([-1.2, 1.0, 0.5, -0.3])]
    network = [torch.randn(5, 3), torch.randn(20, 5), torch.randn(20, 3)]
    for inputs, loss in [(valley, "rosenbrock"), (network, "network")]:
        yield lbfgs(inputs, loss, 1)
        yield lbfgs(inputs, loss, 4, max_iter=5, max_eval=6, history_size=3)
        yield lbfgs(inputs, loss, 5, max_iter=1)
        yield lbfgs(inputs, loss, 5, max_iter=1, max_eval=1)
        yield lbfgs(inputs, loss, 1, tolerance_change=1e-2)
        for lr in (0.02, 30):
            yield lbfgs(inputs, loss, 3, lr=lr, max_iter=12, max_eval=15)
        yield lbfgs(inputs, loss, 2, fixed=True, lr=0.1, max_iter=4)

    yield Case("recompute", recomputed, [torch.randn(3, 5), torch.randn(5, 5)])
    yield Case("jacobian", tall_jacobian, [torch.randn(2), torch.randn(20, 2)])


def timings():
    for shape, columns in [((4096, 4, 4), 1), ((512, 512), 64)]:
        yield system("solve", linalg.solve, shuffled(*shape), columns)
        yield cholesky(shape)
        yield Case("logdet", torch.logdet, [shuffled(*shape)])
    yield Case("det", linalg.det, [shuffled(4096, 3, 3)])
    yield Case("slogdet", slogdet, [shuffled(256, 256)])
    for shape in [(4096, 3, 3), (256, 256)]:
        yield Case("inv", linalg.inv, [shuffled(*shape)])
    yield triangular((512, 512), 64)
    factor = near_identity(256, 256).tril()

    def solved(factor, b):
        return torch.cholesky_solve(b, factor)

    case = system("cholesky_solve", solved, factor, 64)
    case.constants = (0,)
    yield case
    yield Case("recompute", recomputed, [torch.randn(512, 256), torch.randn(256, 256) / 16])
    yield lbfgs([torch.randn(100_000), torch.logspace(-2, 0, 100_000)], "bowl", 1)
