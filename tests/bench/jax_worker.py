"""The models of models.py in JAX: each whole step under jit, with the channels last."""

import itertools
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from models import Case, Layers
from safetensors.numpy import load_file


class Forward:
    """One pass, which takes the weights in their order. Each layer is a method."""

    def __init__(self, weights: list[Array], key: Array) -> None:
        self.weights: Iterator[Array] = iter(weights)
        self.keys = (jax.random.fold_in(key, number) for number in itertools.count())

    def run(self, x: Array, layers: Layers) -> Array:
        for name, *arguments in layers:
            x = getattr(self, name)(x, *arguments)
        return x

    def conv2d(self, x: Array, _i: int, _o: int, kernel: int, stride: int, groups: int) -> Array:
        padding, numbers = [(kernel // 2,) * 2] * 2, ("NHWC", "OIHW", "NHWC")
        weight = next(self.weights)
        return lax.conv_general_dilated(
            x, weight, [stride] * 2, padding, None, None, numbers, groups
        )

    def conv1d(self, x: Array, _i: int, _o: int, _kernel: int, dilation: int) -> Array:
        weight, numbers = next(self.weights), ("NHC", "OIH", "NHC")
        y = lax.conv_general_dilated(x, weight, [1], "SAME", None, [dilation], numbers)
        return y + next(self.weights)

    def conv_transpose(self, x: Array, _i: int, outputs: int) -> Array:
        y = jnp.einsum("nhwi,ioab->nhawbo", x, next(self.weights))
        return y.reshape(len(x), 2 * x.shape[1], -1, outputs) + next(self.weights)

    def linear(self, x: Array, *_: int) -> Array:
        return x @ next(self.weights).T + next(self.weights)

    def embedding(self, x: Array, *_: int) -> Array:
        return next(self.weights)[x]

    def positions(self, x: Array, *_: int) -> Array:
        return x + next(self.weights)

    def lstm(self, x: Array, _i: int, width: int) -> Array:
        steps, weight, bias = self.linear(x), next(self.weights).T, next(self.weights)

        def cell(state: tuple[Array, Array], step: Array) -> tuple[tuple[Array, Array], None]:
            gates = jnp.split(state[0] @ weight + bias + step, 4, 1)
            c = jax.nn.sigmoid(gates[0]) * jnp.tanh(gates[2]) + jax.nn.sigmoid(gates[1]) * state[1]
            return (jax.nn.sigmoid(gates[3]) * jnp.tanh(c), c), None

        start = jnp.zeros((x.shape[1], width))
        return lax.scan(cell, (start, start), steps)[0][0]

    def attention(self, x: Array, width: int, heads: int, p: float) -> Array:
        mixed = self.linear(x).reshape(*x.shape[:2], 3, heads, -1)
        query, key, value = mixed.transpose(2, 0, 3, 1, 4)
        scores = query @ key.mT * (heads / width) ** 0.5
        weights = jax.nn.softmax(jnp.where(jnp.tri(x.shape[1], dtype=bool), scores, -jnp.inf))
        return self.linear((self.dropout(weights, p) @ value).swapaxes(1, 2).reshape(x.shape))

    def norm(self, x: Array, view: tuple[int, ...], axes: tuple[int, ...]) -> Array:
        sets = x.reshape(view)
        z = (sets - sets.mean(axes, keepdims=True)) * lax.rsqrt(
            sets.var(axes, keepdims=True) + 1e-5
        )
        return z.reshape(x.shape) * next(self.weights) + next(self.weights)

    def batch_norm(self, x: Array, channels: int) -> Array:
        return self.norm(x, (-1, channels), (0,))

    def instance_norm(self, x: Array, channels: int) -> Array:
        return self.norm(x, (len(x), -1, channels), (1,))

    def group_norm(self, x: Array, groups: int, channels: int) -> Array:
        return self.norm(x, (len(x), -1, groups, channels // groups), (1, 3))

    def layer_norm(self, x: Array, width: int) -> Array:
        return self.norm(x, (-1, width), (1,))

    relu = staticmethod(jax.nn.relu)
    leaky_relu = staticmethod(jax.nn.leaky_relu)
    silu = staticmethod(jax.nn.silu)
    tanh = staticmethod(jnp.tanh)

    def gelu(self, x: Array) -> Array:
        return jax.nn.gelu(x, approximate=False)

    def dropout(self, x: Array, p: float) -> Array:
        if p == 0:
            return x
        return jnp.where(jax.random.bernoulli(next(self.keys), p, x.shape), 0, x / (1 - p))

    def flatten(self, x: Array) -> Array:
        return x.reshape(len(x), -1)

    def max_pool(self, x: Array) -> Array:
        return x.reshape(len(x), x.shape[1] // 2, 2, -1, 2, x.shape[3]).max((2, 4))

    def global_pool(self, x: Array) -> Array:
        return x.reshape(len(x), -1, x.shape[-1]).mean(1)

    def upsample(self, x: Array) -> Array:
        return jax.image.resize(x, (len(x), 2 * x.shape[1], 2 * x.shape[2], x.shape[3]), "bilinear")

    def residual(self, x: Array, body: Layers) -> Array:
        return x + self.run(x, body)

    def skip(self, x: Array, body: Layers) -> Array:
        return jnp.concatenate([self.run(x, body), x], -1)


def training(case: Case) -> Callable[[], float]:
    file = load_file(case["file"])
    x, labels = jnp.asarray(file.pop("x")), jnp.asarray(file.pop("labels"))
    if case["layers"][0][0].startswith("conv"):
        x = jnp.moveaxis(x, 1, -1)

    def loss_of(weights: list[Array], x: Array, labels: Array, key: Array) -> Array:
        def model(x: Array) -> Array:
            return Forward(weights, key).run(x, case["layers"])

        if labels.ndim == 0:
            slope = jax.grad(lambda x: model(x).sum())
            return jnp.square(jax.grad(lambda x: slope(x).sum())(x) + model(x)).mean()
        return -jnp.take_along_axis(jax.nn.log_softmax(model(x)), labels[..., None], -1).mean()

    def adamw(state: Any, x: Array, labels: Array) -> tuple[Any, Array]:
        weights, moments, t = state
        loss, gradients = jax.value_and_grad(loss_of)(weights, x, labels, jax.random.key(t))
        moments = [
            (m + (g - m) * 0.1, v + (g * g - v) * 0.001)
            for (m, v), g in zip(moments, gradients, strict=True)
        ]
        rate, correction = 1e-3 / (1 - 0.9**t), 1 / (1 - 0.999**t)
        weights = [
            w - 1e-5 * w - rate * m / (jnp.sqrt(v * correction) + 1e-8)
            for w, (m, v) in zip(weights, moments, strict=True)
        ]
        return (weights, moments, t + 1), loss

    compiled = jax.jit(adamw, donate_argnums=0)
    first = [jnp.array(file[str(number)]) for number in range(len(file))]
    state = (first, [(jnp.zeros_like(w), jnp.zeros_like(w)) for w in first], jnp.array(1))

    def step() -> float:
        nonlocal state
        state, loss = jax.block_until_ready(compiled(state, x, labels))
        return float(loss)

    return step


def timed(step: Callable[[], float]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def main() -> None:
    # XLA sizes its threads by the cores that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    for line in sys.stdin:
        request = json.loads(line)
        reply: Any = f"JAX {jax.__version__}"
        if "kind" in request:
            step = training(request)
            reply = {"JAX": [[step()] * 251 for _ in range(request["checked"])]}
        elif "time" in request:
            reply = [timed(step) for _ in range(request["calls"])]
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
