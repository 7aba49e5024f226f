import torch
import torch.nn.functional as F
from case import Case
from torch import nn

LINEAR = {3: "linear", 4: "bilinear", 5: "trilinear"}


def block(inputs, outputs):
    def unit(channels):
        conv = nn.Conv3d(channels, outputs, 3, padding=1, bias=False)
        return conv, nn.InstanceNorm3d(outputs, affine=True), nn.ReLU(inplace=True)

    return nn.Sequential(*unit(inputs), *unit(outputs))


class UNet3d(nn.Module):
    """As examples/unet3d.hpp."""

    def __init__(self, inputs, classes, width):
        super().__init__()
        self.down1 = block(inputs, width)
        self.down2 = block(width, 2 * width)
        self.bottom = block(2 * width, 4 * width)
        self.grow2 = nn.ConvTranspose3d(4 * width, 2 * width, 2, 2)
        self.up2 = block(4 * width, 2 * width)
        self.grow1 = nn.ConvTranspose3d(2 * width, width, 2, 2)
        self.up1 = block(2 * width, width)
        self.head = nn.Conv3d(width, classes, 1)

    def forward(self, x):
        fine = self.down1(x)
        coarse = self.down2(torch.max_pool3d(fine, 2))
        y = self.bottom(torch.max_pool3d(coarse, 2))
        y = self.up2(torch.cat([coarse, self.grow2(y)], 1))
        return self.head(self.up1(torch.cat([fine, self.grow1(y)], 1)))


def case(subject, function, shape, nhwc=False, constants=(), **given):
    """With `nhwc`, PyTorch gets the same memory as a channels-last tensor, and copies nothing."""
    x = torch.randn(shape)
    arguments = {k: ",".join(map(str, v)) if isinstance(v, tuple) else v for k, v in given.items()}
    module = function if isinstance(function, nn.Module) else None
    words = [f"{k}={v}" for k, v in arguments.items() if k != "in"] + ["nhwc"] * nhwc
    title = " ".join([subject, "×".join(map(str, shape)), *words])
    if not nhwc:
        return Case(subject, function, [x], arguments, module, constants, title=title)
    if module is not None and len(shape) == 5:
        module.to(memory_format=torch.channels_last_3d)
    return Case(
        subject,
        lambda x: function(x.movedim(-1, 1)).movedim(1, -1),
        [x.movedim(1, -1).contiguous()],
        arguments | {"nhwc": True},
        module,
        constants,
        title=title,
    )


def conv(name, shape, out, kernel, nhwc=False, constants=(), **options):
    layer = getattr(nn, name)(shape[1], out, kernel, **options)
    sizes = {"in": shape[1], "out": out, "kernel": kernel}
    return case(name, layer, shape, nhwc, constants, **sizes, **options)


def pool(name, shape, size, nhwc=False, **options):
    return case(name, getattr(nn, name)(size, **options), shape, nhwc, size=size, **options)


def shuffle(name, shape, factor, nhwc=False):
    return case(name, getattr(nn, name)(factor), shape, nhwc, factor=factor)


def resize(shape, size, nhwc=False, **options):
    return case("resize", nn.Upsample(size, **options), shape, nhwc, size=size, **options)


def upsample(shape, scale, nhwc=False, **options):
    return case(
        "Upsample", nn.Upsample(None, scale, **options), shape, nhwc, scale=scale, **options
    )


def unet(shape, width, nhwc):
    """The loss of a training step, for labels that follow the voxels."""
    step = case("UNet3d", UNet3d(1, 3, width), shape, nhwc, (0,), width=width)
    voxels = step.inputs[0].squeeze(-1 if nhwc else 1)
    step.inputs.append((voxels > 0).long() + (voxels > 1).long())
    step.function = lambda x, labels: F.cross_entropy(
        step.module(x.movedim(-1, 1) if nhwc else x), labels
    )
    return step


def checks():
    volume = (2, 4, 5, 6, 7)
    for nhwc in (False, True):
        for name in ("Conv3d", "ConvTranspose3d"):
            yield conv(name, volume, 3, 3, nhwc, padding=1)
            yield conv(name, volume, 3, 1, nhwc)
            yield conv(name, volume, 2, 2, nhwc, stride=2)
            yield conv(name, volume, 8, (3, 1, 2), nhwc, groups=4, padding=(2, 0, 1))
            yield conv(
                name, volume, 6, (2, 3, 2), nhwc, stride=(3, 1, 2), dilation=(2, 1, 3), groups=2
            )
        yield conv("ConvTranspose3d", volume, 3, 3, nhwc, stride=3, output_padding=(2, 0, 1))
        for name in ("MaxPool3d", "AvgPool3d"):
            yield pool(name, volume, 2, nhwc)
            yield pool(name, volume, (3, 2, 4), nhwc, stride=(1, 3, 2), padding=(1, 0, 2))
        for kind in ("Avg", "Max"):
            for size in (1, 3, 7, 10):
                yield pool(f"Adaptive{kind}Pool1d", (2, 4, 7), size, nhwc)
            for size in (1, (3, 4), (4, 11)):
                yield pool(f"Adaptive{kind}Pool2d", (2, 4, 6, 8), size, nhwc)
            for size in (1, (5, 3, 1), (3, 8, 2)):
                yield pool(f"Adaptive{kind}Pool3d", volume, size, nhwc)
        for shape in ((2, 3, 7), (2, 3, 5, 6), volume):
            linear = {"mode": LINEAR[len(shape)]}
            for options in ({"mode": "nearest"}, linear, linear | {"align_corners": True}):
                for size in (1, 9, (3, 6, 12))[: 3 if len(shape) == 5 else 2]:
                    yield resize(shape, size, nhwc, **options)
                for scale in (2, 0.5, 1.6, (1, 2.5, 0.75)[5 - len(shape) :]):
                    yield upsample(shape, scale, nhwc, **options)
        yield shuffle("PixelShuffle", (2, 18, 3, 4), 3, nhwc)
        yield shuffle("PixelUnshuffle", (2, 3, 4, 6), 2, nhwc)
        yield unet((2, 1, 8, 8, 12), 3, nhwc)
    yield shuffle("PixelShuffle", (8, 3, 4), 2)
    yield shuffle("PixelUnshuffle", (2, 2, 3, 4, 6), 2)
    for i, mode in enumerate(("constant", "reflect", "replicate")):
        yield case("pad3d", lambda x, mode=mode: F.pad(x, (1, 2, 0, 1, 2, 1), mode), volume, mode=i)


def timings():
    fine, coarse = (2, 16, 32, 32, 32), (2, 32, 16, 16, 16)
    video = (2, 3, 8, 56, 56)  # which, as data, gets no gradient
    for nhwc in (False, True):
        yield unet((2, 1, 32, 32, 32), 16, nhwc)
        yield conv("Conv3d", fine, 16, 3, nhwc, padding=1)
        yield conv("Conv3d", (2, 64, 16, 16, 16), 64, 3, nhwc, padding=1)
        yield conv("Conv3d", fine, 32, 3, nhwc, stride=2, padding=1)
        yield conv("Conv3d", video, 64, (3, 7, 7), nhwc, (0,), stride=(1, 2, 2), padding=(1, 3, 3))
        yield conv("Conv3d", (2, 16, 16, 16, 16), 16, 5, nhwc, padding=2)
        yield conv("Conv3d", (2, 64, 8, 28, 28), 64, (3, 1, 1), nhwc, padding=(1, 0, 0))
        yield conv("ConvTranspose3d", coarse, 16, 2, nhwc, stride=2)
        yield pool("MaxPool3d", fine, 2, nhwc)
    yield pool("AvgPool3d", fine, 2)
    for kind in ("Avg", "Max"):
        yield pool(f"Adaptive{kind}Pool1d", (32, 64, 500), 16)
        yield pool(f"Adaptive{kind}Pool2d", (32, 256, 13, 13), 6)
        yield pool(f"Adaptive{kind}Pool3d", fine, 7)
    yield resize((32, 64, 250), 600, mode="linear")
    yield resize(coarse, 32, mode="trilinear")
    yield upsample(coarse, 2, mode="nearest")
    yield shuffle("PixelShuffle", (8, 64, 48, 48), 2)
    yield shuffle("PixelUnshuffle", (8, 16, 96, 96), 2)
