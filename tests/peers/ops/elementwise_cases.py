from functools import partial

import torch
from case import Case
from torch import nn

# Where each function's inputs are drawn.
DOMAINS = {
    **dict.fromkeys(["tan", "atan", "sinh", "cosh", "tanh", "asinh"], (-6, 6)),
    **dict.fromkeys(["asin", "acos", "atanh"], (-0.999, 0.999)),
    **dict.fromkeys(["reciprocal", "log2", "log10", "lgamma", "digamma"], (0.01, 20)),
    "acosh": (1.001, 20),
}
LAYERS = {
    **{
        name: getattr(nn, name)
        for name in ("ELU", "CELU", "SELU", "Mish", "Hardswish", "Hardsigmoid")
    },
    "GELUTanh": partial(nn.GELU, "tanh"),
}


def between(low, high, shape):
    return torch.empty(shape, dtype=torch.float64).uniform_(low, high)


def integers(shape):
    return torch.randint(-9, 10, shape)


def of_shape(shape, layers):
    for name, (low, high) in DOMAINS.items():
        yield Case(name, getattr(torch, name), [between(low, high, shape)])
    for name, layer in layers.items():
        yield Case(name, layer(), [3 * torch.randn(shape)])
    yield Case("polygamma", partial(torch.polygamma, 2), [between(0.5, 20, shape)], {"n": 2})
    yield Case("atan2", torch.atan2, [torch.randn(shape), torch.randn(shape)])
    yield Case("clamp", torch.clamp, [torch.randn(shape) + shift for shift in (0, -1, 1)])
    yield Case("maximum(0, x)", lambda x: torch.maximum(x.new_zeros(()), x), [torch.randn(shape)])
    yield Case("x * (x > 0)", lambda x: x * (x > 0), [torch.randn(shape)])
    yield Case(
        "where(x > 0, 1.0, 0.0)", lambda x: torch.where(x > 0, 1.0, 0.0), [torch.randn(shape)]
    )
    size = "×".join(map(str, shape))
    yield Case("abs", torch.abs, [integers(shape)], title=f"abs {size} i64")
    yield Case(
        "minimum", torch.minimum, [integers(shape), integers(shape)], title=f"minimum {size} i64"
    )


def checks():
    # Even in f64, PyTorch's gradients round Hardsigmoid's 1 / 6 and CELU's 1 / alpha to f32.
    layers = LAYERS | {"Hardsigmoid": lambda: lambda x: nn.functional.relu6(x + 3) / 6}
    yield from of_shape((3, 67), layers)
    corners = torch.arange(-4.0, 5)
    for name, layer in layers.items():
        yield Case(name, layer(), [corners])
    for alpha in (0.25, -2):
        yield Case("ELU", nn.ELU(alpha), [corners], {"alpha": alpha})
        yield Case("CELU", nn.CELU(alpha), [corners], {"alpha": alpha})
    between_poles = between(0.1, 0.9, 30) - torch.arange(1, 31)
    yield Case("lgamma", torch.lgamma, [between_poles])
    yield Case("digamma", torch.digamma, [between_poles])
    for n in (1, 3, 8):
        yield Case("polygamma", partial(torch.polygamma, n), [between_poles], {"n": n})
    yield Case("atan2", torch.atan2, [corners[:, None], corners])
    # Every order of x and its bounds, ties included.
    x, low, high = (torch.arange(3.0).reshape(shape) for shape in ((3, 1, 1), (3, 1), 3))
    yield Case("clamp", lambda *each: torch.clamp(*torch.broadcast_tensors(*each)), [x, low, high])
    yield Case("clamp", torch.clamp, [x.long(), low.long(), high.long()])
    yield Case("clamp from below", torch.clamp_min, [x, low])
    yield Case("clamp from above", torch.clamp_max, [x, high])
    yield Case("maximum(0, x)", lambda x: torch.maximum(x.new_zeros(()), x), [corners])
    yield Case("where(x > 0, 1, -1)", lambda x: torch.where(x > 0, 1, -1), [corners])
    yield Case("x * (x > 0)", lambda x: x * (x > 0), [integers((9,))])
    for name in ("sign", "square"):
        yield Case(name, getattr(torch, name), [integers((9,))])
    for other in (integers((9,)), corners, corners < 2):
        yield Case("maximum", torch.maximum, [corners[:, None] > 0, other])


def timings():
    yield from of_shape((512, 1024), LAYERS)
    x = torch.randn(512, 1024)
    for shape, name in ((x.shape, "element"), (1024, "column")):
        inputs = [x, torch.randn(shape) - 1, torch.randn(shape) + 1]
        title = f"clamp 512×1024, bounds for each {name}, forward"
        yield Case("clamp", torch.clamp, inputs, backward=False, title=title)
