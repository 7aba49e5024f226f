"""Times tare beside PyTorch, JAX and oneDNN, and rewrites the tables and the chart in docs/.

Usage: run.py [models] [norms] [forms] [steps] [ops]      (default: all)
"""

import itertools
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack

import models
import report
import workers
from workers import BUILD, distance, interleave, prepare

IMAGES = [
    [8, 16, 8, 8],
    [32, 3, 64, 64],
    [32, 64, 28, 28],
    [64, 512, 7, 7],
    [2, 32, 256, 256],
    [64, 128, 56, 56],
]
ROWS = [[64, 128], [16, 16384], [2048, 768]]
OURS = ("tare", "relu", "plain", "limit", "products")
FORMS = [
    ("add_layer_norm", "layer_norm", "residual", [2048, 768], ""),
    ("add_rms_norm", "rms_norm", "residual", [2048, 768], ""),
    ("Batch norm, residual, ReLU", "batch_norm", "residual", [32, 64, 28, 28], "nchw"),
    ("Batch norm, residual, ReLU", "batch_norm", "residual", [32, 64, 28, 28], "nhwc"),
    ("Group norm, residual, ReLU", "group_norm", "residual", [32, 64, 28, 28], "nchw"),
    ("RMS norm, offset", "rms_norm", "offset", [2048, 768], ""),
    ("Layer norm, gamma for each sample", "layer_norm", "per_sample", [16, 128, 768], ""),
    ("Group norm, SiLU", "group_norm", "silu", [32, 64, 28, 28], "nchw"),
    ("Layer norm, GELU", "layer_norm", "gelu", [2048, 768], ""),
    ("Batch norm, lengths", "batch_norm", "lengths", [32, 64, 784], "nchw"),
    ("Instance norm, lengths", "instance_norm", "lengths", [32, 64, 784], "nchw"),
    ("lp_normalize", "lp_normalize", "", [2048, 768], ""),
]
TOLERANCE = {"f32": 1e-4, "bf16": 2e-2}


def norm_cases():
    for op in ("batch_norm", "instance_norm", "group_norm", "lrn", "layer_norm", "rms_norm"):
        places = (
            itertools.product(ROWS, [""])
            if op in ("layer_norm", "rms_norm")
            else itertools.product(IMAGES, ["nchw", "nhwc"])
        )
        for (shape, layout), dtype, threads in itertools.product(places, TOLERANCE, (1, 2)):
            yield {"op": op, "shape": shape, "layout": layout, "dtype": dtype, "threads": threads}


def peers_among(names):
    return [name for name in names if name.split(",")[0] not in OURS]


def checked(case, samples, expected, tolerance, others):
    """The peers whose results are off. They are timed all the same; one of ours ends the run."""
    wrong = []
    for name, values in samples.items():
        if name == "products":  # the step's own ops, on other values
            continue
        error = distance(values, others.get(f"exact {name}", expected))
        if error > (TOLERANCE["bf16"] if "bf16" in name else tolerance):
            print(f"{name} is off by {error:.2g} in {case}", file=sys.stderr)
            wrong.append(name)
    if wrong != peers_among(wrong):
        sys.exit(1)
    return wrong


def measured(case, times, wrong):
    medians = ", ".join(f"{name} {statistics.median(t) * 1e3:.4g}" for name, t in times.items())
    print(
        *(v for k, v in case.items() if k not in ("file", "layers")), f"ms: {medians}", flush=True
    )
    return case | {"times": times, "peers": peers_among(times), "wrong": wrong}


def time_norms(team):
    for case in norm_cases():
        owners, samples = prepare(team, case | {"kind": "norm", "checked": 1})
        exact = {name: samples.pop(name) for name in owners if name.startswith("exact")}
        owners = {name: owners[name] for name in samples}
        wrong = checked(case, samples, exact["exact"], TOLERANCE[case["dtype"]], exact)
        yield measured(case, interleave(owners, 9, peers_among(owners)), wrong)


def time_forms(team: list[workers.Worker]) -> Iterator[dict]:
    for values, threads in itertools.product(FORMS, (1, 2)):
        case = dict(zip(("title", "op", "form", "shape", "layout"), values, strict=True))
        case |= {"dtype": "f32", "threads": threads}
        owners, samples = prepare(team, case | {"kind": "form", "checked": 1})
        exact, traffic = samples.pop("exact"), samples.pop("traffic")[0][0]
        owners = {name: owners[name] for name in samples}
        del samples["plain"]  # time_norms checks it
        wrong = checked(case, samples, exact, TOLERANCE["f32"], {})
        yield measured(case | {"traffic": traffic}, interleave(owners, 21), wrong)


def time_case(team, case, rounds, **timing):
    """The first three results must be the first peer's; for a step, those are its losses."""
    owners, samples = prepare(team, case | {"checked": 3})
    wrong = checked(case, samples, samples[peers_among(samples)[0]], 2e-3, {})
    return measured(case, interleave(owners, rounds, **timing), wrong)


def model_case(tare, model, norm, batch):
    file = str(BUILD / "bench/case.safetensors")
    case = {
        "kind": "step",
        "model": model,
        "norm": norm,
        "batch": batch,
        "threads": 2,
        "file": file,
    }
    tare.ask(case | {"kind": "write"})
    return case


def peak_memory(case):
    """Of fresh processes. PyTorch needs least when eager, and with glibc's own settings."""
    peaks = {}
    for name in ("tare", "eager, nchw", "eager, nhwc"):
        with workers.tare() if name == "tare" else workers.pytorch({}) as worker:
            worker.ask(case | {"only": name, "checked": 1})
            worker.time(name, 50)
            peaks[name] = [worker.peak_megabytes()]
    return case | {"kind": "memory", "times": peaks, "peers": peers_among(peaks), "wrong": []}


def time_steps(team):
    tare = team[0]
    for norm in ("batch", "instance", "lrn"):
        case = model_case(tare, "cnn", norm, 64)
        yield time_case(team, case, 21, least_calls=4)
        if norm == "batch":
            yield peak_memory(case)
    yield time_case(team, model_case(tare, "resnet18", "batch", 8), 11)
    yield time_case(team, model_case(tare, "transformer", "layer", 32), 21, least_calls=6)
    case = model_case(tare, "mlp", "layer", 64)
    yield time_case(team, case, 41)
    case |= {"kind": "latency", "batch": 1}
    yield time_case(team, case, 21, least_calls=1000)
    slowest = {"least_calls": 1000, "summary": lambda t: statistics.quantiles(t, n=100)[-1]}
    yield time_case(team, case | {"percentile": 99}, 21, **slowest)
    with workers.libtorch() as libtorch:
        yield time_case([tare, libtorch], {"kind": "tiny", "threads": 1}, 41)
        for length in (1000, 1):
            case = {"kind": "scalar", "length": length, "threads": 1}
            yield time_case([tare, libtorch], case, 41)


def time_models(team: list[workers.Worker]) -> Iterator[models.Case]:
    """The losses are compared without dropout, whose masks differ among the libraries.

    JAX's are the reference, since the third derivative of PyTorch's layer norm is wrong.
    """
    file = {"file": str(BUILD / "bench/model.safetensors")}
    for plain, case in zip(models.cases(0), models.cases(0.1), strict=True):
        owners, samples = prepare(team, plain | file | {"checked": 3})
        wrong = checked(case, samples, samples["JAX"], 2e-3, {})
        if case != plain:
            owners, _ = prepare(team, case | file | {"checked": 1})
        times = interleave(owners, 11, peers_among(owners), least_calls=2)
        fractions = team[0].ask(case | file | {"kind": "profile", "checked": 7})["tare"]
        products = statistics.median(fraction[0] for fraction in fractions)
        yield measured(case | {"products": products}, times, wrong)


def main():
    parts = {"models": time_models, "norms": time_norms, "forms": time_forms, "steps": time_steps}
    chosen = sys.argv[1:] or [*parts, "ops"]
    if not set(chosen) <= {*parts, "ops"}:
        sys.exit(__doc__)
    (BUILD / "bench").mkdir(exist_ok=True)
    for part in chosen:
        if part == "ops":
            script = workers.HERE.parent / "peers/ops/run.py"
            subprocess.run(
                [sys.executable, "-B", script, BUILD / "tests/peer_ops", "time"], check=True
            )
            continue
        with ExitStack() as stack:
            starters = [workers.tare, workers.pytorch] + [workers.jax] * (part == "models")
            team = [stack.enter_context(start()) for start in starters]
            rows = list(parts[part](team))
            results = {"setup": report.setup([worker.version for worker in team]), "rows": rows}
        (BUILD / f"bench/{part}.json").write_text(json.dumps(results))
        report.write()


if __name__ == "__main__":
    main()
