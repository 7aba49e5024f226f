"""Transformer layers, rotary positions, caches, soft labels and LoRA."""

import itertools

import torch
import torch.nn.functional as F
from case import Case
from torch import nn


def shaken(module):
    """So that no bias is 0, no scale is 1, and no two layers are alike."""
    with torch.no_grad():
        for weight in module.parameters():
            weight += 0.3 * torch.randn_like(weight) / weight.shape[-1] ** 0.5
    return module


def transformer(kind, given):
    layer = getattr(nn, f"Transformer{kind}Layer")(
        given["width"],
        given["heads"],
        given["hidden"],
        dropout=0,
        activation="gelu" if given.get("gelu") else "relu",
        layer_norm_eps=given.get("eps", 1e-5),
        batch_first=True,
        norm_first=given.get("norm_first", False),
        bias=not given.get("no_bias"),
    )
    if "layers" not in given:
        return f"Transformer{kind}Layer", shaken(layer)
    flat = {"enable_nested_tensor": False} if kind == "Encoder" else {}
    norm = nn.LayerNorm(given["width"])
    stack = getattr(nn, f"Transformer{kind}")(layer, given["layers"], norm, **flat)
    return f"Transformer{kind}", shaken(stack)


def later(length):
    return torch.ones(length, length, dtype=torch.bool).triu(1)


def hidden(mask):
    """tare's boolean mask is true where a query may look, and PyTorch's where it may not."""
    return ~mask if mask is not None and mask.dtype == torch.bool else mask


def padding(lengths, length):
    return torch.arange(length) >= torch.tensor(lengths)[:, None]


def encoder(inputs, **given):
    name, module = transformer("Encoder", given)
    causal = given.get("causal", False)

    def function(x, mask=None, pad=None):
        return module(x, later(x.shape[1]) if causal else hidden(mask), pad, is_causal=causal)

    return Case(name, function, inputs, given, module)


def decoder(inputs, backward=True, **given):
    name, module = transformer("Decoder", given)
    causal = given.get("causal", False) or "prefill" in given

    def function(x, memory, pad=None, memory_mask=None, memory_pad=None):
        mask = later(x.shape[1]) if causal else None
        return module(x, memory, mask, hidden(memory_mask), pad, memory_pad, tgt_is_causal=causal)

    name = "cached decoder" if "prefill" in given else name
    return Case(name, function, inputs, given, module, backward=backward)


def rotate(x, positions=None, base=10000, interleaved=False, width=None, offset=0):
    """x is [N, heads, length, features]."""
    width = width or x.shape[-1]
    positions = torch.arange(x.shape[-2]) if positions is None else positions[:, None]
    frequencies = base ** -(torch.arange(0, width, 2, dtype=x.dtype) / width)
    angles = (positions + offset)[..., None] * frequencies
    part = x if width == x.shape[-1] else x[..., :width]
    if interleaved:
        pairs = torch.view_as_complex(part.contiguous().unflatten(-1, (-1, 2)))
        y = torch.view_as_real(pairs * torch.complex(angles.cos(), angles.sin())).flatten(-2)
    else:
        (first, second), cos, sin = part.chunk(2, -1), angles.cos(), angles.sin()
        y = torch.cat([first * cos - second * sin, second * cos + first * sin], -1)
    return y if part is x else torch.cat([y, x[..., width:]], -1)


def rotary(inputs, **given):
    return Case("rotary_embedding", lambda *x: rotate(*x, **given), inputs, given)


def rotary_attention(x, backward=True, **given):
    """With `step` and no gradients it keeps a cache, as Hugging Face's DynamicCache does."""
    layer = shaken(nn.MultiheadAttention(given["width"], given["heads"]))

    def attend(x, cache):
        joined = F.linear(x, layer.in_proj_weight, layer.in_proj_bias)
        q, k, v = joined.unflatten(-1, (3, given["heads"], -1)).permute(2, 0, 3, 1, 4)
        earlier = cache[0].shape[2] if cache else 0
        q, k = rotate(q, offset=earlier), rotate(k, offset=earlier)
        cache[:] = [torch.cat([cache[0], k], 2), torch.cat([cache[1], v], 2)] if cache else [k, v]
        y = F.scaled_dot_product_attention(q, *cache, is_causal=earlier == 0)
        return layer.out_proj(y.transpose(1, 2).flatten(2))

    def function(x):
        if backward or given["step"] != 1:
            return attend(x, [])
        cache = []
        parts = x.split([given["prefill"]] + [1] * (x.shape[1] - given["prefill"]), 1)
        return torch.cat([attend(part, cache) for part in parts], 1)

    return Case("rotary attention", function, [x], given, layer, backward=backward)


def soft_labels(shape, weighted=False, constants=(), **given):
    axis = -1 if given.get("nhwc") else 1

    def function(x, target, weight=None):
        return F.cross_entropy(
            x.movedim(axis, 1),
            target.movedim(axis, 1),
            weight,
            reduction=given["reduction"],
            label_smoothing=given.get("label_smoothing", 0),
        )

    inputs = [3 * torch.randn(shape), torch.randn(shape).softmax(axis)]
    inputs += [torch.rand(shape[axis])] * weighted
    return Case("soft cross_entropy", function, inputs, given, constants=constants)


class LoRA(nn.Linear):
    def __init__(self, inputs, outputs, rank, alpha):
        super().__init__(inputs, outputs)
        self.requires_grad_(False)
        self.lora_A = nn.Linear(inputs, rank, bias=False)
        self.lora_B = nn.Linear(rank, outputs, bias=False)
        self.scale = alpha / rank

    def forward(self, x):
        return super().forward(x) + self.lora_B(self.lora_A(x) * self.scale)


def lora(shape, **given):
    return Case("LoRA", LoRA(**given), [torch.randn(shape)], given)


def checks():
    small = {"width": 12, "heads": 3, "hidden": 20}
    x, memory = torch.randn(3, 7, 12), torch.randn(3, 5, 12)
    pad, memory_pad = padding([7, 4, 1], 7), padding([2, 5, 3], 5)
    seen = (torch.rand(7, 7) > 0.4) | (torch.arange(7) == 0)
    for norm_first in (False, True):
        given = small | {"norm_first": norm_first}
        yield encoder([x], **given)
        yield encoder([x], **given, gelu=True, no_bias=True, eps=0.1, causal=True)
        yield encoder([x, seen, pad], **given)
        yield encoder([x, torch.randn(7, 7), torch.randn(3, 7)], **given)
        yield encoder([x, seen, pad], **given, layers=2)
        yield encoder([x, torch.randn(9, 7, 7), torch.randn(3, 7)], **given)
        yield decoder([x, memory], **given, gelu=True, no_bias=True)
        yield decoder([x, memory, pad, seen[:, :5], memory_pad], **given, causal=True)
        yield decoder([x, memory, pad, seen[:, :5], memory_pad], **given, layers=2)
    for backward, step in itertools.product((False, True), (1, 3)):
        yield decoder([x, memory], backward, **small, layers=2, prefill=2, step=step)
        yield rotary_attention(x, backward, width=12, heads=3, prefill=2, step=step)
    yield rotary_attention(x, width=12, heads=2)

    heads = torch.randn(2, 3, 9, 38)
    for interleaved in (False, True):
        yield rotary([heads], interleaved=interleaved)
        yield rotary([heads], interleaved=interleaved, width=6, base=500000, offset=100000)
        yield rotary([heads, torch.randint(5000, (2, 9))], interleaved=interleaved, offset=3)

    for reduction in ("mean", "sum", "none"):
        yield soft_labels((5, 7), reduction=reduction)
        yield soft_labels((2, 4, 3, 5), True, reduction=reduction, label_smoothing=0.2)
        yield soft_labels((2, 3, 5), True, reduction=reduction, nhwc=True)
    yield lora((2, 5, 9), inputs=9, outputs=6, rank=3, alpha=5)


def timings():
    sizes = {"width": 256, "heads": 4, "hidden": 1024}
    x = torch.randn(8, 128, 256)
    yield encoder([x], **sizes)
    yield decoder([x, torch.randn(8, 128, 256)], **sizes, norm_first=True, causal=True)
    yield rotary([torch.randn(8, 8, 256, 64)])
    yield rotary([torch.randn(8, 8, 256, 64)], interleaved=True)
    yield rotary_attention(torch.randn(8, 320, 256), False, width=256, heads=4, prefill=256, step=1)
    yield soft_labels((256, 1000), constants=(1,), reduction="mean")
    yield lora((8, 64, 768), inputs=768, outputs=768, rank=8, alpha=16)
