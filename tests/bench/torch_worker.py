"""PyTorch's side of the benchmark, eager and compiled. run.py describes the protocol."""

import json
import sys
import time
from pathlib import Path

import torch
import torch_forms
import torch_models
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

sys.path.insert(0, str(Path(__file__).parent.parent / "peers"))
from compare import NORMS, Transformer, cnn
from vision import resnet18

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
FORMATS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}

OPS = {
    "batch_norm": lambda x, g, b: functional.batch_norm(x, None, None, g, b, training=True),
    "instance_norm": lambda x, g, b: functional.instance_norm(x, weight=g, bias=b),
    "group_norm": lambda x, g, b: functional.group_norm(x, 8 if x.shape[1] > 3 else 1, g, b),
    "layer_norm": lambda x, g, b: functional.layer_norm(x, g.shape, g, b),
    "rms_norm": lambda x, g: functional.rms_norm(x, g.shape, g, 1e-5),
    "lrn": lambda x: functional.local_response_norm(x, 5, alpha=1.0),
}


def compiled(function):
    from torch._inductor import config, cpu_vec_isa

    if not cpu_vec_isa.pick_vec_isa():
        sys.exit("torch.compile cannot build SIMD code here, and would be timed at its worst")
    config.cpp.dynamic_threads = True  # one compilation for any thread count
    return torch.compile(function, dynamic=False)


def pattern(count, salt):
    """The values of tools/bench.hpp."""
    period = ((torch.arange(65521) * 7919 + salt) ** 2 % 65521) / 16384 - 1.5
    return period.repeat(count // 65521 + 1)[:count].clone()


def sample(tensor):
    values = (tensor.permute(0, 2, 3, 1) if is_channels_last(tensor) else tensor).reshape(-1)
    return values[torch.arange(251) * (len(values) - 1) // 250].tolist()


def is_channels_last(tensor):
    return tensor.ndim == 4 and case["layout"] == "nhwc"


def image(salt: int) -> torch.Tensor:
    shape = case["shape"]
    values = pattern(torch.Size(shape).numel(), salt).to(DTYPES[case["dtype"]])
    if len(shape) == 4 and case["layout"] == "nhwc":
        return values.view(shape[0], *shape[2:], shape[1]).permute(0, 3, 1, 2)
    return values.view(shape)


def form_contenders() -> dict:
    op, inputs, upstream = torch_forms.problem(case, image, pattern)

    def passes(function, convert=lambda value: value):
        leaves = [convert(value.detach()).requires_grad_() for value in inputs]
        given = [convert(value) for value in upstream]

        def run():
            results = function(*leaves)
            return results[0], *torch.autograd.grad(results, leaves, given)[:2]

        return run

    return {
        "exact": passes(op, torch.Tensor.double),
        "eager": passes(op),
        "compile": passes(compiled(op)),
    }


def norm_contenders():
    shape, dtype, op = case["shape"], DTYPES[case["dtype"]], OPS[case["op"]]
    gamma, beta = (1 + pattern(shape[1], 3) / 4).to(dtype), pattern(shape[1], 4).to(dtype)
    if case["op"] != "rms_norm":  # as under autocast; that op wants one dtype
        gamma, beta = gamma.float(), beta.float()
    inputs, dy = [image(1), gamma, beta][: op.__code__.co_argcount], image(2)

    def passes(function, convert=lambda value: value):
        leaves = [convert(value.detach()).requires_grad_() for value in inputs]
        upstream = convert(dy)

        def run():
            y = function(*leaves)
            return y, *torch.autograd.grad(y, leaves, upstream)[:2]

        return run

    return {
        "exact": passes(op, torch.Tensor.double),
        "exact relu": passes(lambda *leaves: op(*leaves).relu(), torch.Tensor.double),
        "exact limit": lambda: [2 * inputs[0].double(), inputs[0].double() + dy.double()],
        "eager": passes(op),
        "compile": passes(compiled(op)),
    }


def make_model(file):
    if case["model"] == "cnn":
        model = cnn(NORMS[case["norm"]])
    elif case["model"] == "mlp":
        hidden = [nn.Linear(784, 128), nn.LayerNorm(128), nn.ReLU()]
        model = nn.Sequential(nn.Flatten(), *hidden, nn.Linear(128, 10))
    elif case["model"] == "resnet18":
        model = resnet18()
        mean = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
        std = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
        model.register_forward_pre_hook(lambda _, pixels: (pixels[0] - mean) / std)
    else:
        model = Transformer(nn.LayerNorm, torch_models.FusedAttention)
    model.load_state_dict({k[6:]: v for k, v in file.items() if k.startswith("first.")})
    return model


def training(file, layout, wrap):
    model = make_model(file).to(memory_format=FORMATS[layout])
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    loss_of = wrap(lambda x, y: functional.cross_entropy(model(x).flatten(0, -2), y.flatten()))
    count, size = len(file["inputs"]), case["batch"]
    batches = (torch.arange(count) * 7919 % count)[: count // size * size].split(size)
    steps = 0

    def step():
        nonlocal steps
        rows = batches[steps % len(batches)]
        steps += 1
        x = file["inputs"].index_select(0, rows)
        if x.dtype == torch.uint8:
            x = x.to(torch.float32, memory_format=FORMATS[layout]).div_(255)
        loss = loss_of(x, file["labels"].index_select(0, rows))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return [loss]

    return step


def step_contenders():
    file = load_file(case["file"])
    layouts = FORMATS if case["model"] in ("cnn", "resnet18") else ["nchw"]
    ways = {"eager": lambda function: function, "compile": compiled}
    return {
        f"{way}, {layout}" if len(layouts) > 1 else way: training(file, layout, wrap)
        for way, wrap in ways.items()
        for layout in layouts
        if case.get("only") in (None, f"{way}, {layout}")
    }


def latency_contenders():
    file = load_file(case["file"])
    model, x = make_model(file).eval(), file["inputs"][:1] / 255
    fast = compiled(model)
    return {"eager": lambda: [model(x)], "compile": lambda: [fast(x)]}


def prepare():
    torch.set_num_threads(case["threads"])
    makers = {"norm": norm_contenders, "step": step_contenders, "latency": latency_contenders}
    makers["form"] = form_contenders
    makers["model"] = lambda: torch_models.contenders(case)
    if contenders:
        torch.compiler.reset()
    contenders.clear()
    contenders.update(makers[case["kind"]]())
    results = {}
    for name, run in contenders.items():
        try:
            with torch.inference_mode(case["kind"] == "latency"):
                results[name] = [sample(y) for _ in range(case["checked"]) for y in run()]
        except NotImplementedError as error:
            print(f"{name}: {error}", file=sys.stderr)
    return results


def timed(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


case, contenders = {}, {}

if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if "time" in request:
            with torch.inference_mode(case["kind"] == "latency"):
                reply = [timed(contenders[request["time"]]) for _ in range(request["calls"])]
        elif "kind" in request:
            case = request
            reply = prepare()
        else:
            reply = f"PyTorch {torch.__version__}"
        print(json.dumps(reply), flush=True)
