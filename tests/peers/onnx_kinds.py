"""Small PyTorch models, each with something that an ONNX export can lose."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrizations

Part = nn.Module | Tensor

# A dropout this rare drops nothing, so that both sides take the same steps.
RARE = 1e-9


class Made(nn.Module):
    """A function of its parts. A tensor that is no Parameter is a buffer."""

    def __init__(self, function: Callable[["Made", Tensor], Tensor], **parts: Part) -> None:
        super().__init__()
        self.function = function
        for name, part in parts.items():
            if isinstance(part, nn.Module | nn.Parameter):
                setattr(self, name, part)
            else:
                self.register_buffer(name, part)

    def forward(self, x: Tensor) -> Tensor:
        return self.function(self, x)


def linear(bias: bool = True) -> nn.Linear:
    return nn.Linear(4, 4, bias)


def zero_bias() -> nn.Module:
    first = linear()
    nn.init.zeros_(first.bias)
    return nn.Sequential(first, nn.Tanh(), linear())


def equal_layers() -> nn.Module:
    first, second = linear(), linear()
    second.load_state_dict(first.state_dict())
    return nn.Sequential(first, nn.Tanh(), second)


def tied_layers() -> nn.Module:
    first, second = linear(), linear()
    second.weight = first.weight
    return nn.Sequential(first, nn.Tanh(), second)


def tied_embedding() -> nn.Module:
    tokens, head = nn.Embedding(7, 4), nn.Linear(4, 7, bias=False)
    head.weight = tokens.weight
    return nn.Sequential(tokens, nn.Tanh(), head)


def constant() -> nn.Module:
    table = torch.randn(4)
    return Made(lambda m, x: m.a(x) * table + torch.tensor([1.0, 2, 3, 4]), a=linear())


def frozen_norm() -> nn.Module:
    class Frozen(nn.BatchNorm1d):
        def train(self, mode: bool = True) -> "Frozen":
            return super().train(False)

    return nn.Sequential(linear(), Frozen(4).eval(), nn.Tanh(), linear(), nn.BatchNorm1d(4))


def padded_attention(m: Made, x: Tensor) -> Tensor:
    """The first position is padding, so its row of a causal mask is empty, and is dropped."""
    visible = torch.ones(3, 3, dtype=torch.bool).tril() & (torch.arange(3) > 0)
    q, k, v = m.qkv(x)[:, None].chunk(3, -1)
    return functional.scaled_dot_product_attention(q, k, v, visible)[:, :, 1:]


def averaging(m: Made, x: Tensor) -> Tensor:
    if m.training:
        m.centre.lerp_(x.mean(0), 0.5)
    return m.a(x - m.centre)


def detached(m: Made, x: Tensor) -> Tensor:
    y = m.a(x)
    return y * y.detach().sigmoid()


def transformer() -> nn.Module:
    return nn.Sequential(nn.TransformerEncoderLayer(4, 2, 8, RARE, batch_first=True), linear())


def rows() -> Tensor:
    return torch.randn(6, 4)


def sequences() -> Tensor:
    return torch.randn(6, 3, 4)


def images() -> Tensor:
    return torch.randn(6, 2, 5, 5)


def symbols() -> Tensor:
    return torch.arange(18).reshape(6, 3) % 7


KINDS: dict[str, tuple[Callable[[], nn.Module], Callable[[], Tensor]]] = {
    "mlp": (lambda: nn.Sequential(linear(), nn.ReLU(), linear()), rows),
    "linear on sequences": (lambda: nn.Sequential(linear(), nn.GELU(), linear(False)), sequences),
    "zero bias": (zero_bias, rows),
    "equal layers": (equal_layers, rows),
    "tied layers": (tied_layers, rows),
    "tied embedding": (tied_embedding, symbols),
    "padded embedding": (lambda: nn.Sequential(nn.Embedding(7, 4, 2), linear()), symbols),
    "unused layer": (lambda: Made(lambda m, x: m.a(x), a=linear(), b=linear()), rows),
    "layer used twice": (
        lambda: Made(lambda m, x: m.norm(m.a(m.norm(x))), norm=nn.LayerNorm(4), a=linear()),
        rows,
    ),
    "weight also transposed": (
        lambda: Made(lambda m, x: m.a(x).tanh() @ m.a.weight.flip(0).T, a=linear()),
        rows,
    ),
    "two fresh norms": (lambda: nn.Sequential(nn.LayerNorm(4), linear(), nn.LayerNorm(4)), rows),
    "buffers": (
        lambda: Made(
            lambda m, x: m.a((x - m.mean) / m.std),
            a=linear(),
            mean=torch.randn(4),
            std=torch.rand(4) + 0.5,
        ),
        rows,
    ),
    "constants": (constant, rows),
    "scalar parameter": (
        lambda: Made(
            lambda m, x: m.a(x) * m.t.exp(), a=linear(), t=nn.Parameter(torch.tensor(0.5))
        ),
        rows,
    ),
    "learnt bound and power": (
        lambda: Made(
            lambda m, x: m.a(x).sigmoid().clamp(min=m.low) ** m.power,
            a=linear(),
            low=nn.Parameter(torch.tensor(0.4)),
            power=nn.Parameter(torch.tensor([1.5])),
        ),
        rows,
    ),
    "layer scale and positions": (
        lambda: Made(
            lambda m, x: m.gamma * m.a(x + m.positions),
            a=linear(),
            gamma=nn.Parameter(torch.ones(4)),
            positions=nn.Parameter(torch.zeros(1, 3, 4)),
        ),
        sequences,
    ),
    "prelu": (lambda: nn.Sequential(nn.Conv2d(2, 4, 3), nn.PReLU(4), nn.PReLU(1, 0.5)), images),
    "conv and batch norm": (lambda: nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4)), images),
    "batch norm and dropout": (
        lambda: nn.Sequential(linear(), nn.Tanh(), nn.BatchNorm1d(4), nn.Dropout(RARE), linear()),
        rows,
    ),
    "batch norm used twice": (
        lambda: Made(
            lambda m, x: m.norm(m.a(m.norm(x)).tanh()), norm=nn.BatchNorm1d(4), a=linear()
        ),
        rows,
    ),
    "batch norm without weights": (
        lambda: nn.Sequential(linear(), nn.Tanh(), nn.BatchNorm1d(4, affine=False, momentum=0.3)),
        rows,
    ),
    "batch norm without statistics": (
        lambda: nn.Sequential(linear(), nn.Tanh(), nn.BatchNorm1d(4, track_running_stats=False)),
        rows,
    ),
    "frozen batch norm": (frozen_norm, rows),
    "group and instance norm": (
        lambda: nn.Sequential(
            nn.Conv2d(2, 4, 1), nn.GroupNorm(2, 4), nn.Tanh(), nn.InstanceNorm2d(4)
        ),
        images,
    ),
    "tracking instance norm": (
        lambda: nn.Sequential(nn.Conv2d(2, 4, 3), nn.InstanceNorm2d(4, track_running_stats=True)),
        images,
    ),
    "weight norm": (lambda: parametrizations.weight_norm(linear()), rows),
    "spectral norm": (lambda: parametrizations.spectral_norm(linear()), rows),
    "averaged buffer": (lambda: Made(averaging, a=linear(), centre=torch.zeros(4)), rows),
    "detach": (lambda: Made(detached, a=linear()), rows),
    "padded attention": (lambda: Made(padded_attention, qkv=nn.Linear(4, 12)), sequences),
    "transformer": (transformer, sequences),
}
