"""tare's exports in ONNX Runtime, and PyTorch's exports in tare.

Usage: onnx_peers.py TARE PEER_ONNX DOWNLOADS [PART]...
"""

import json
import logging
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from safetensors.numpy import load_file
from torch import nn
from torch.nn import functional
from vision import published_weights, run

import onnx

TOLERANCE = 1e-4
EXPORTERS = ("dynamo", "torchscript")

# A name, what was found, and what is allowed.
Results = Iterator[tuple[str, float, float]]


@dataclass
class Places:
    tare: Path
    peer: Path
    downloads: Path
    work: Path


def distance(ours: np.ndarray, theirs: np.ndarray) -> float:
    if ours.shape != theirs.shape:
        return np.inf
    return float(np.abs(ours.astype(float) - theirs).max())


def runtime_distance(
    path: Path, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]
) -> float:
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    found = session.run(
        None, dict(zip((x.name for x in session.get_inputs()), inputs, strict=True))
    )
    return float(np.max([distance(*pair) for pair in zip(found, outputs, strict=True)]))


def exported_models(at: Places) -> Results:
    """Each was traced at a batch of 2, and runs on a larger one."""
    folder = at.work / "exported"
    folder.mkdir()
    run(at.peer, "export", folder, published_weights(at.downloads))
    for path in sorted(folder.glob("*.onnx")):
        if path.stem.startswith("lrn, even"):  # which ONNX allows, and ONNX Runtime refuses
            onnx.checker.check_model(path, full_check=True)
            continue
        case = np.load(path.with_suffix(".npz"))
        inputs, outputs = ([case[name] for name in sorted(case) if name[0] == x] for x in "xy")
        yield path.stem, runtime_distance(path, inputs, outputs), TOLERANCE


def train(at: Places, model: str | Path, folder: Path, *flags: str | int) -> float:
    """The accuracy on Fashion-MNIST, after part of an epoch."""
    words = ("--data", "fashion-mnist", "--model", model, "--epochs", 1, "--out", folder, "--json")
    return json.loads(run(at.tare, "train", *words, *flags))["test_accuracy"]


def export_distance(at: Places, folder: Path) -> float:
    images = np.random.default_rng(0).random((9, 1, 28, 28), np.float32)
    np.save(folder / "images.npy", images)
    run(at.peer, "logits", folder, folder / "images.npy", folder / "logits.npy")
    run(at.tare, "export", folder, "-o", folder / "model.onnx")
    return runtime_distance(folder / "model.onnx", [images], [np.load(folder / "logits.npy")])


def exported_runs(at: Places) -> Results:
    for norm in ("batch", "instance", "group", "layer", "rms", "lrn", "none"):
        train(at, "cnn", at.work / norm, "--norm", norm, "--steps", 100)
        yield f"trained cnn, norm {norm}", export_distance(at, at.work / norm), TOLERANCE


def export(
    model: nn.Module, x: torch.Tensor, path: Path, exporter: str, **settings: object
) -> None:
    if exporter == "dynamo":
        settings |= {"dynamic_shapes": ({0: "batch"},), "verbose": False}
    else:
        settings |= {"dynamic_axes": {"x": {0: "batch"}}, "dynamo": False}
    torch.onnx.export(model, (x,), path, input_names=["x"], **settings)


class Functions(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = functional.normalize(x) + functional.softplus(x) + x.softmax(1) + x.log_softmax(-1)
        y = y + x.var((2, 3), keepdim=True) + x.amax(1, keepdim=True) + x.logsumexp(2, True)
        left, right = torch.where(y > 3, y.clamp(max=4), -(1 + y.abs()).rsqrt()).split(3, 1)
        return torch.stack([left, right], 1).flatten(2)[:, :, ::2]


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(20, 8), nn.Embedding(6, 8)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)

    def forward(self, symbols: torch.Tensor) -> torch.Tensor:
        x = self.tokens(symbols) + self.positions(torch.arange(symbols.shape[1]))
        later = torch.ones(6, 6, dtype=torch.bool).triu(1)
        x = x + self.attention(x, x, x, attn_mask=later)[0]
        heads = self.block(x).reshape(-1, 6, 2, 4).transpose(1, 2)
        return functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)


def layers() -> Iterator[tuple[str, nn.Module, torch.Tensor]]:
    images, sequences = torch.randn(5, 6, 9, 8), torch.randn(5, 6, 9)
    norms = [
        nn.BatchNorm2d(6),
        nn.InstanceNorm2d(6, affine=True),
        nn.InstanceNorm2d(6),
        nn.GroupNorm(2, 6),
        nn.GroupNorm(3, 6, affine=False),
        nn.LayerNorm((9, 8)),
        nn.LocalResponseNorm(4, alpha=0.9),
    ]
    yield "norms", nn.Sequential(*norms), images
    newer = [
        nn.BatchNorm1d(6, track_running_stats=False),
        nn.RMSNorm(9),
        nn.InstanceNorm1d(6, track_running_stats=True),
    ]
    yield "newer norms", nn.Sequential(*newer), sequences
    windows = [
        nn.Conv2d(6, 4, 3, padding=2, dilation=2, groups=2, padding_mode="reflect"),
        nn.ConvTranspose2d(4, 4, 3, 2, 1, 1),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.Upsample(scale_factor=2),
        nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        nn.Upsample(size=(13, 7), mode="bilinear"),
        nn.Upsample(scale_factor=1.5, mode="bilinear", align_corners=True),
        nn.ReplicationPad2d((1, 0, 2, 1)),
        nn.ZeroPad2d(1),
        nn.Conv2d(4, 3, 2, padding="same"),
    ]
    yield "images", nn.Sequential(*windows), images
    along = [
        nn.utils.parametrizations.weight_norm(nn.Conv1d(6, 4, 3, padding=1)),
        nn.ConvTranspose1d(4, 4, 3, 2),
        nn.BatchNorm1d(4),
        nn.LocalResponseNorm(3, alpha=0.9),
        nn.MaxPool1d(2),
        nn.AvgPool1d(2),
        nn.Flatten(),
        nn.utils.spectral_norm(nn.Linear(16, 3)),
    ]
    yield "sequences", nn.Sequential(*along), sequences
    volumes = [nn.Conv3d(2, 4, 3, 2, 1), nn.ConvTranspose3d(4, 2, 3, 2), nn.MaxPool3d(2)]
    yield "volumes", nn.Sequential(*volumes, nn.AvgPool3d(2, 1)), torch.randn(5, 2, 6, 7, 8)
    activations = [nn.GELU(), nn.SiLU(), nn.LeakyReLU(0.2), nn.GELU("tanh"), nn.Tanh(), nn.ReLU6()]
    ends = [nn.Sigmoid(), nn.Dropout(), nn.AdaptiveAvgPool2d(1)]
    yield "activations", nn.Sequential(*activations, *ends), images
    yield "global max", nn.AdaptiveMaxPool2d(1), images
    yield "functions", Functions(), images
    yield "transformer", Decoder(), torch.randint(20, (5, 6))


def randomized(model: nn.Module) -> nn.Module:
    with torch.no_grad():
        for name, value in model.state_dict().items():
            if value.is_floating_point():
                value += torch.rand_like(value) / 5 - (0 if "running_var" in name else 0.1)
    return model


def imported_layers(at: Places) -> Results:
    path, given, found = (at.work / name for name in ("m.onnx", "x.npy", "y.safetensors"))
    variants = [
        ("dynamo", {"opset_version": 18, "optimize": False}),
        ("dynamo", {"opset_version": 23}),
        ("torchscript", {"opset_version": 14}),
        ("torchscript", {"opset_version": 20, "do_constant_folding": False}),
    ]
    beyond_the_exporter = {("newer norms", "torchscript"), ("global max", "dynamo")}
    for name, model, x in layers():
        expected = randomized(model).eval()(x).detach().numpy()
        np.save(given, x.numpy())
        for exporter, settings in variants:
            if (name, exporter) in beyond_the_exporter:
                continue
            export(model, x[:2], path, exporter, **settings)
            run(at.tare, "run", path, given, "-o", found)
            (y,) = load_file(found).values()
            opset = settings["opset_version"]
            yield f"{name}, {exporter}, opset {opset}", distance(y, expected), TOLERANCE


def cnn() -> nn.Module:
    def block(before: int, after: int, norm: nn.Module) -> list[nn.Module]:
        return [
            nn.Conv2d(before, after, 3, padding=1, bias=False),
            norm,
            nn.ReLU(),
            nn.MaxPool2d(2),
        ]

    blocks = block(1, 16, nn.BatchNorm2d(16)) + block(16, 16, nn.GroupNorm(4, 16))
    return nn.Sequential(
        *blocks, nn.Flatten(), nn.Linear(784, 16), nn.LayerNorm(16), nn.Linear(16, 10)
    )


def export_to_train(model: nn.Module, path: Path, exporter: str) -> None:
    """As docs/onnx.md says, so that no batch norm is folded away."""
    x = torch.rand(2, 1, 28, 28)
    if exporter == "dynamo":
        export(model.eval(), x, path, exporter, optimize=False)
    else:
        mode = torch.onnx.TrainingMode.TRAINING
        export(model.train(), x, path, exporter, training=mode, do_constant_folding=False)


def imported_gradients(at: Places) -> Results:
    path, given, found = (at.work / name for name in ("m.onnx", "in.npz", "out.npz"))
    x, dy = torch.rand(8, 1, 28, 28), torch.randn(8, 10) / 8
    np.savez(given, x=x.numpy(), dy=dy.numpy())
    for exporter in EXPORTERS:
        for mode in ("train", "eval"):
            model = randomized(cnn())
            export_to_train(model, path, exporter)
            run(at.peer, "gradients", path, given, found, mode)
            ours = np.load(found)
            y = model.train(mode == "train")(x)
            y.backward(dy)
            theirs = {f"d {name}": weight.grad for name, weight in model.named_parameters()}
            theirs |= {"y": y.detach(), "buffer 1.running_mean": model[1].running_mean}
            odd = set(ours) ^ {*theirs, "buffer 1.running_var"}
            yield f"cnn, {exporter}, {mode}: names that differ {sorted(odd)}", len(odd), 0
            worst = max(
                distance(ours[name], theirs[name].numpy()) for name in theirs if name in ours
            )
            yield f"cnn, {exporter}, {mode}: gradients", worst, TOLERANCE


def imported_training(at: Places) -> Results:
    for exporter in EXPORTERS:
        path, folder = at.work / f"{exporter}.onnx", at.work / exporter
        export_to_train(cnn(), path, exporter)
        yield f"cnn, {exporter}: test error after an epoch", 1 - train(at, path, folder), 0.15
        yield f"cnn, {exporter}: exported again", export_distance(at, folder), TOLERANCE


def main() -> int:
    warnings.simplefilter("ignore")  # the exporters have much to say
    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    parts = (exported_models, exported_runs, imported_layers, imported_gradients, imported_training)
    passed = []
    with tempfile.TemporaryDirectory() as work:
        at = Places(*(Path(word).resolve() for word in sys.argv[1:4]), Path(work))
        for part in parts:
            if sys.argv[4:] and part.__name__ not in sys.argv[4:]:
                continue
            for name, found, allowed in part(at):
                passed.append(found <= allowed)
                print(f"{name:56} {found:7.2g}, of {allowed:g} allowed", *["FAILED"][passed[-1] :])
    print(f"{sum(passed)} passed, {len(passed) - sum(passed)} failed")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
