"""The models of models.py, in PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from models import Case, Layers
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional


class FusedAttention(nn.MultiheadAttention):
    def forward(self, x: Tensor) -> Tensor:
        mixed = functional.linear(x, self.in_proj_weight, self.in_proj_bias)
        heads = mixed.unflatten(2, (3, self.num_heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(
            *heads.unbind(), is_causal=True, dropout_p=self.dropout
        )
        return self.out_proj(attended.transpose(1, 2).flatten(2))


class Joined(nn.Module):
    """join(body(x), x)"""

    def __init__(self, body: nn.Module, join: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.body, self.join = body, join

    def forward(self, x: Tensor) -> Tensor:
        return self.join(self.body(x), x)


class Positions(nn.Embedding):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(torch.arange(x.shape[1]))


class GlobalPool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        pool = functional.adaptive_avg_pool2d if x.ndim == 4 else functional.adaptive_avg_pool1d
        return pool(x, 1).flatten(1)


class UnrolledLstm(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.input, self.hidden = nn.Linear(inputs, 4 * width), nn.Linear(width, 4 * width)

    def forward(self, x: Tensor) -> Tensor:
        h = c = torch.zeros(x.shape[1], self.hidden.in_features)
        for step in self.input(x).unbind():
            gates = (self.hidden(h) + step).chunk(4, 1)
            c = gates[0].sigmoid() * gates[2].tanh() + gates[1].sigmoid() * c
            h = gates[3].sigmoid() * c.tanh()
        return h


def batch_norm(channels: int, rank: int) -> nn.Module:
    return nn.BatchNorm2d(channels) if rank == 4 else nn.BatchNorm1d(channels)


def build(layers: Layers, rank: int) -> nn.Module:
    makers: dict[str, Callable[..., nn.Module]] = {
        "conv2d": lambda i, o, k, s, g: nn.Conv2d(i, o, k, s, k // 2, groups=g, bias=False),
        "conv1d": lambda i, o, k, d: nn.Conv1d(i, o, k, padding=k // 2 * d, dilation=d),
        "conv_transpose": lambda i, o: nn.ConvTranspose2d(i, o, 2, 2),
        "linear": nn.Linear,
        "embedding": nn.Embedding,
        "positions": Positions,
        "lstm": UnrolledLstm,
        "attention": FusedAttention,
        "batch_norm": lambda channels: batch_norm(channels, rank),
        "instance_norm": lambda channels: nn.InstanceNorm2d(channels, affine=True),
        "group_norm": nn.GroupNorm,
        "layer_norm": nn.LayerNorm,
        "relu": lambda: nn.ReLU(inplace=True),
        "leaky_relu": lambda: nn.LeakyReLU(inplace=True),
        "gelu": nn.GELU,
        "silu": nn.SiLU,
        "tanh": nn.Tanh,
        "dropout": nn.Dropout,
        "flatten": nn.Flatten,
        "max_pool": lambda: nn.MaxPool2d(2),
        "global_pool": GlobalPool,
        "upsample": lambda: nn.Upsample(scale_factor=2, mode="bilinear"),
        "residual": lambda body: Joined(build(body, rank), torch.add),
        "skip": lambda body: Joined(build(body, rank), lambda y, x: torch.cat([y, x], 1)),
    }
    return nn.Sequential(*(makers[name](*arguments) for name, *arguments in layers))


def oscillator_loss(model: nn.Module, points: Tensor) -> Tensor:
    x = points.detach().requires_grad_()
    u = derivative = model(x)
    for _ in range(2):
        (derivative,) = torch.autograd.grad(derivative.sum(), x, create_graph=True)
    return (derivative + u).square().mean()


def training(case: Case, memory_format: Any) -> Callable[[], list[Tensor]]:
    file = load_file(case["file"])
    x, labels = file["x"].to(memory_format=memory_format), file["labels"]
    model = build(case["layers"], x.ndim)
    for number, parameter in enumerate(model.parameters()):
        parameter.detach().copy_(file[str(number)])
    model.to(memory_format=memory_format)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step() -> list[Tensor]:
        if labels.ndim == 0:
            loss = oscillator_loss(model, x)
        elif case["class_axis"] == 1:
            loss = functional.cross_entropy(model(x), labels)
        else:
            loss = functional.cross_entropy(model(x).flatten(0, -2), labels.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return [loss]

    return step


def contenders(case: Case) -> dict[str, Callable[[], list[Tensor]]]:
    ways = {"PyTorch": training(case, torch.preserve_format)}
    if len(case["x"]) == 4:
        ways["PyTorch, nhwc"] = training(case, torch.channels_last)
    return ways
