import torch
import torch.nn.functional as F
from case import Case
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

KINDS = ["RNN", "GRU", "LSTM"]


class Unrolled(nn.Module):
    """The cells that PyTorch lacks: with layer norm, and a GRU that resets before its product."""

    def __init__(self, kind, plain, layer_norm, reset_after):
        super().__init__()
        self.kind, self.reset_after = kind, reset_after
        self.width, self.depth = plain.hidden_size, plain.num_layers
        self.suffixes = ["", "_reverse"][: 1 + plain.bidirectional]
        for name, weight in plain.named_parameters():
            self.register_parameter(name, weight)
            if layer_norm and name.startswith("weight"):
                self.add(f"norm_{name}", len(weight))
            if layer_norm and kind == "LSTM" and "_hh" in name:
                self.add("norm_" + name.replace("_hh", "_c"), self.width)

    def add(self, name, size):
        self.register_parameter(name, nn.Parameter(torch.rand(size) + 0.5))

    def project(self, x, side, key, rows=slice(None)):
        weight, bias, gain = (
            getattr(self, f"{name}_{side}_{key}", None)
            for name in ("weight", "bias", "norm_weight")
        )
        y = x @ weight[rows].T
        if gain is not None:
            y = F.layer_norm(y, y.shape[-1:], gain[rows])
        return y if bias is None else y + bias[rows]

    def step(self, a, h, c, key):
        if self.kind == "RNN":
            return torch.tanh(a + self.project(h, "hh", key)), c
        if self.kind == "GRU":
            rz, n = slice(2 * self.width), slice(2 * self.width, None)
            r, z = torch.sigmoid(a[:, rz] + self.project(h, "hh", key, rz)).chunk(2, 1)
            if self.reset_after:
                u = r * self.project(h, "hh", key, n)
            else:
                u = self.project(r * h, "hh", key, n)
            return (1 - z) * torch.tanh(a[:, n] + u) + z * h, c
        i, f, g, o = (a + self.project(h, "hh", key)).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        gain, bias = (getattr(self, f"norm_{name}_c_{key}", None) for name in ("weight", "bias"))
        return o.sigmoid() * F.layer_norm(c, [self.width], gain, bias).tanh(), c

    def sweep(self, x, h, c, lengths, key):
        parts = [slice(None)]
        if self.kind == "GRU":
            parts = [slice(2 * self.width), slice(2 * self.width, None)]
        inputs = torch.cat([self.project(x, "ih", key, rows) for rows in parts], 2).unbind(1)
        outputs = [None] * len(inputs)
        for t in range(len(inputs))[:: -1 if key.endswith("reverse") else 1]:
            new_h, new_c = self.step(inputs[t], h, c, key)
            if lengths is None:
                outputs[t], h, c = new_h, new_h, new_c
                continue
            runs = (t < lengths)[:, None]
            outputs[t], h, c = new_h * runs, new_h.where(runs, h), new_c.where(runs, c)
        return torch.stack(outputs, 1), h, c

    def forward(self, x, state, lengths):
        zeros = x.new_zeros(self.depth * len(self.suffixes), len(x), self.width)
        h0, c0 = [*state, zeros, zeros][:2]
        ends = []
        for layer in range(self.depth):
            outputs = []
            for suffix in self.suffixes:
                y, *end = self.sweep(x, h0[len(ends)], c0[len(ends)], lengths, f"l{layer}{suffix}")
                outputs.append(y)
                ends.append(end)
            x = torch.cat(outputs, 2)
        h, c = map(torch.stack, zip(*ends, strict=True))
        return (x, h, c) if self.kind == "LSTM" else (x, h)


def run_builtin(module, x, state, lengths):
    steps = x.shape[1]
    if lengths is not None:
        x = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    y, end = module(x, None if not state else state[0] if len(state) == 1 else tuple(state))
    if lengths is not None:
        y = pad_packed_sequence(y, batch_first=True, total_length=steps)[0]
    return (y, *end) if isinstance(end, tuple) else (y, end)


def case(kind, shape, hidden, title="", backward=True, training=True, constants=(), **arguments):
    """The arguments that the C++ half reads; those that are not named here are PyTorch's own."""
    own = ("state", "lengths", "only", "layer_norm", "reset_after")
    settings = {name: value for name, value in arguments.items() if name not in own}
    module = getattr(nn, kind)(shape[2], hidden, batch_first=True, **settings).train(training)
    inputs = [torch.randn(shape)]
    parts = (2 if kind == "LSTM" else 1) if arguments.get("state") else 0
    count = module.num_layers * (1 + module.bidirectional)
    inputs += [torch.randn(count, shape[0], hidden) for _ in range(parts)]
    is_builtin = not arguments.get("layer_norm") and arguments.get("reset_after", True)
    if not is_builtin:
        module = Unrolled(
            kind, module, "layer_norm" in arguments, arguments.get("reset_after", True)
        )
    if arguments.get("lengths"):
        inputs.append(torch.randint(1, shape[1] + 1, shape[:1]))
        if is_builtin:
            inputs[0][torch.arange(shape[1]) >= inputs[-1][:, None]] = torch.nan

    def function(x, *others):
        given = x, others[:parts], others[-1] if arguments.get("lengths") else None
        results = run_builtin(module, *given) if is_builtin else module(*given)
        return {"output": results[0], "h": results[1], None: results}[arguments.get("only")]

    arguments |= {"features": shape[2], "hidden": hidden}
    return Case(kind, function, inputs, arguments, module, constants, backward, title)


def checks():
    everything = {"num_layers": 2, "bidirectional": True, "state": True, "lengths": True}
    for kind in KINDS:
        yield case(kind, (3, 5, 4), 6)
        yield case(kind, (1, 1, 1), 1, state=True)
        yield case(kind, (5, 7, 3), 19, **everything)
        yield case(kind, (4, 6, 5), 8, bias=False, bidirectional=True, only="h")
        yield case(kind, (3, 4, 5), 7, num_layers=3, dropout=0.5, training=False, only="output")
        yield case(kind, (3, 4, 5), 7, num_layers=2, dropout=1.0)
        yield case(kind, (37, 41, 33), 70, state=True, lengths=True)
        yield case(kind, (300, 3, 2), 5, lengths=True, backward=False)
        yield case(kind, (2, 5, 300), 290, state=True)
        yield case(kind, (5, 7, 3), 19, layer_norm=True, **everything)
        yield case(kind, (20, 30, 17), 16, layer_norm=True, bias=False)
    yield case("RNN", (5, 7, 3), 19, nonlinearity="relu", **everything)
    yield case("GRU", (5, 7, 3), 19, reset_after=False, **everything)
    yield case("GRU", (20, 30, 17), 21, reset_after=False, layer_norm=True)


def timings():
    def timed(kind, batch, steps, width, note="", **arguments):
        title = f"{kind}, batch {batch}, length {steps}, width {width}{note}"
        return case(kind, (batch, steps, width), width, title, **{"only": "output"} | arguments)

    for kind in KINDS:
        yield timed(kind, 32, 200, 128)
    for kind in KINDS[1:]:
        yield timed(kind, 32, 200, 128, ", no gradient for x", constants=(0,))
        yield timed(kind, 32, 200, 128, ", inference", backward=False)
        yield timed(kind, 32, 100, 128, ", unequal lengths", lengths=True)
        yield timed(
            kind, 32, 50, 100, ", 2 layers, bidirectional", num_layers=2, bidirectional=True
        )
        yield timed(kind, 32, 200, 32)
        yield timed(kind, 32, 20, 512)
        yield timed(kind, 1, 200, 128)
        yield timed(kind, 1, 1, 128, ", inference", backward=False, state=True)
    yield timed("LSTM", 32, 20, 128, ", layer norm", layer_norm=True)
