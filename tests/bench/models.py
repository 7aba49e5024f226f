"""Ordinary models, as lists of layers that each worker builds from its library's own parts.

A layer is its name and then its arguments. Images and signals have their channels second.
"""

from typing import Any

Layers = list[list[Any]]
Case = dict[str, Any]


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> list[Any]:
    return ["conv2d", inputs, outputs, kernel, stride, groups]


def unit(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> Layers:
    return [conv(inputs, outputs, kernel, stride, groups), ["batch_norm", outputs], ["relu"]]


def head(channels: int) -> Layers:
    return [["global_pool"], ["linear", channels, 10]]


def mobilenet() -> Layers:
    def block(narrow: int, wide: int) -> list[Any]:
        body = [*unit(narrow, wide, 1), *unit(wide, wide, 3, groups=wide), conv(wide, narrow, 1)]
        return ["residual", [*body, ["batch_norm", narrow]]]

    down = [*unit(16, 96, 1), *unit(96, 96, 3, 2, 96), *unit(96, 40, 1)]
    return [*unit(3, 16, 3, 2), block(16, 64), *down, block(40, 200), block(40, 200), *head(40)]


def resnet() -> Layers:
    block = ["residual", [*unit(192, 48, 1), *unit(48, 48, 3), *unit(48, 192, 1)]]
    return [*unit(3, 192, 3, 2), block, block, block, *head(192)]


def unet() -> Layers:
    def block(inputs: int, outputs: int) -> Layers:
        return [conv(inputs, outputs, 3), ["instance_norm", outputs], ["leaky_relu"]]

    bottom = ["skip", [["max_pool"], *block(40, 80), ["conv_transpose", 80, 40]]]
    middle = ["skip", [["max_pool"], *block(20, 40), bottom, *block(80, 20), ["upsample"]]]
    return [*block(3, 20), middle, *block(40, 20), conv(20, 10, 1)]


def gpt(symbols: int, length: int, width: int, heads: int, p: float) -> Layers:
    norm, drop = ["layer_norm", width], ["dropout", p]
    wide = [["linear", width, 4 * width], ["gelu"], ["linear", 4 * width, width]]
    block = [["residual", [norm, ["attention", width, heads, p], drop]]]
    block += [["residual", [norm, *wide, drop]]]
    start = [["embedding", symbols, width], ["positions", length, width]]
    return [*start, *block, *block, norm, ["linear", width, symbols]]


def temporal() -> Layers:
    blocks = [
        ["residual", [["conv1d", 40, 40, 5, dilation], ["group_norm", 5, 40], ["silu"]]]
        for dilation in (1, 3, 9)
    ]
    return [["conv1d", 2, 40, 7, 1], *blocks, *head(40)]


def recommender() -> Layers:
    dense = [["linear", 480, 96], ["relu"], ["linear", 96, 10]]
    return [["embedding", 80_000, 48], ["flatten"], *dense]


def wide_mlp(p: float) -> Layers:
    hidden = [["linear", 896, 896], ["batch_norm", 896], ["relu"], ["dropout", p]]
    return [*hidden, *hidden, ["linear", 896, 10]]


def physics(*norm: list[Any]) -> Layers:
    return [["linear", 1, 48], ["tanh"], ["linear", 48, 48], *norm, ["tanh"], ["linear", 48, 1]]


def case(title: str, layers: Layers, x: list[int], labels: list[int], **more: int) -> Case:
    """`symbols` makes x indices. With no labels the loss is the mean of (u'' + u)²."""
    settings = {"kind": "model", "threads": 2, "symbols": 0, "classes": 10, "class_axis": -1}
    return settings | {"title": title, "layers": layers, "x": x, "labels": labels} | more


def cases(p: float) -> list[Case]:
    """`p` is the rate of dropout, in the models that have it."""
    short, long = {"symbols": 5000, "classes": 5000}, {"symbols": 128, "classes": 128}
    return [
        case("MobileNet", mobilenet(), [16, 3, 72, 72], [16]),
        case("Bottleneck ResNet", resnet(), [12, 3, 64, 64], [12]),
        case("U-Net", unet(), [4, 3, 112, 80], [4, 112, 80], class_axis=1),
        case("GPT, length 96", gpt(5000, 96, 192, 6, p), [12, 96], [12, 96], **short),
        case("GPT, length 1,536", gpt(128, 1536, 192, 3, 0), [1, 1536], [1, 1536], **long),
        case("Unrolled LSTM", [["lstm", 24, 96], ["linear", 96, 10]], [150, 48, 24], [48]),
        case("Dilated conv1d", temporal(), [12, 2, 2500], [12]),
        case("Recommender", recommender(), [768, 10], [768], symbols=80_000),
        case("Wide MLP", wide_mlp(p), [320, 896], [320]),
        case("Physics-informed net", physics(), [3000, 1], []),
        case("The same with layer norm", physics(["layer_norm", 48]), [3000, 1], []),
    ]
