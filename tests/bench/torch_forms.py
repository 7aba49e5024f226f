"""The newer forms of the norms as a PyTorch user writes them, on the inputs of tools/bench.hpp."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Op = Callable[..., list[Tensor]]
ACTIVATIONS = {"silu": functional.silu, "gelu": functional.gelu}


def normalize(op: str, x: Tensor, gamma: Tensor | None, beta: Tensor | None) -> Tensor:
    if op == "batch_norm":
        return functional.batch_norm(x, None, None, gamma, beta, training=True)
    if op == "group_norm":
        return functional.group_norm(x, 8, gamma, beta)
    if op == "layer_norm":
        return functional.layer_norm(x, x.shape[-1:], gamma, beta)
    return functional.rms_norm(x, x.shape[-1:], gamma, 1e-5)


def padded(op: str, x: Tensor, gamma: Tensor, beta: Tensor, mask: Tensor) -> Tensor:
    axes = (0, 2) if op == "batch_norm" else (2,)
    count = mask.sum(axes, keepdim=True)
    centred = (x - (x * mask).sum(axes, keepdim=True) / count) * mask
    rstd = (centred.square().sum(axes, keepdim=True) / count + 1e-5).rsqrt()
    return (centred * (rstd * gamma[:, None]) + beta[:, None]) * mask


def problem(
    case: dict, image: Callable[[int], Tensor], pattern: Callable[[int, int], Tensor]
) -> tuple[Op, list[Tensor], list[Tensor]]:
    """The function, its inputs, and a gradient for each of its results."""
    op, form, shape = case["op"], case["form"], case["shape"]
    x, dy = image(1), image(2)
    if op == "lp_normalize":
        return lambda x: [functional.normalize(x, dim=-1)], [x], [dy]

    takes_rows = op in ("layer_norm", "rms_norm")
    size = torch.Size([shape[-1 if takes_rows else 1]])
    if form == "per_sample":
        size = torch.Size([shape[0], 1, *size])
    parameters = [1 + pattern(size.numel(), 3) / 4, pattern(size.numel(), 4)]
    inputs = [x, *(p.view(size) for p in parameters[: 1 if op == "rms_norm" else 2])]

    if form == "residual":

        def with_residual(x: Tensor, gamma: Tensor, *rest: Tensor) -> list[Tensor]:
            beta, residual = (None, *rest)[-2:]
            if takes_rows:
                total = x + residual
                return [normalize(op, total, gamma, beta), total]
            return [(normalize(op, x, gamma, beta) + residual).relu_()]

        return with_residual, [*inputs, image(5)], [dy, image(5)][: 1 + takes_rows]
    if form == "lengths":
        lengths = shape[2] - torch.arange(shape[0]) * shape[2] // (2 * shape[0])
        mask = (torch.arange(shape[2]) < lengths.view(-1, 1, 1)).float()
        return lambda x, gamma, beta: [padded(op, x, gamma, beta, mask)], inputs, [dy]

    def plain(x: Tensor, gamma: Tensor, beta: Tensor | None = None) -> list[Tensor]:
        if form == "per_sample":
            return [torch.addcmul(beta, normalize(op, x, None, None), gamma)]
        if form == "offset":
            return [normalize(op, x, 1 + gamma, beta)]
        return [ACTIVATIONS[form](normalize(op, x, gamma, beta))]

    return plain, inputs, [dy]
