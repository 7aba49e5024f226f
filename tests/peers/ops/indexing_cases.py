import math

import torch
from case import Case
from torch import randint, randn


def numbers(text):
    return [int(field) for field in str(text).split(",")]


def subscripts(at, tensors):
    """From Python's text, in which "t" stands for the next of the tensors."""
    rest = iter(tensors)

    def one(field):
        if ":" in field:
            return slice(*(int(part) if part else None for part in field.split(":")))
        words = {"...": ..., "None": None}
        return next(rest) if field == "t" else words[field] if field in words else int(field)

    return tuple(one(field) for field in at.split(","))


def index_put(x, values, *tensors, at, accumulate=False):
    if accumulate:
        return torch.index_put(x, tensors, values, accumulate=True)
    y = x.clone()
    y[subscripts(at, tensors)] = values
    return y


def steps(x):
    return sum((x[t] for t in range(1, len(x))), x[0])


def prod(x, axes=None, keepdim=False):
    if axes is None:
        return x.prod()
    for axis in sorted((axis % x.dim() for axis in numbers(axes)), reverse=True):
        x = x.prod(axis, keepdim)
    return x


def quantifier(function):
    return lambda x, axes=None, keepdim=False: (
        function(x) if axes is None else function(x, numbers(axes), keepdim)
    )


def placement(function):
    return lambda x, indices, values, axis: function(x, axis, indices, values)


FUNCTIONS = {
    "index": lambda x, *tensors, at: x[subscripts(at, tensors)],
    "index_put": index_put,
    "steps": steps,
    "flip": lambda x, axes: x.flip(numbers(axes)),
    "roll": lambda x, shifts, axes="": x.roll(numbers(shifts), numbers(axes) if axes else []),
    "repeat": lambda x, repeats: x.repeat(numbers(repeats)),
    "repeat_interleave": lambda x, repeats, axis: x.repeat_interleave(repeats, axis),
    "diagonal": lambda x, offset, axis, second: x.diagonal(offset, axis, second),
    "scatter": placement(torch.scatter),
    "scatter_add": placement(torch.scatter_add),
    "index_copy": placement(torch.index_copy),
    "index_add": placement(torch.index_add),
    "masked_select": torch.masked_select,
    "nonzero": torch.nonzero,
    "sort": lambda x, axis, descending=False: x.sort(dim=axis, descending=descending, stable=True),
    "argsort": lambda x, axis, descending=False: x.argsort(
        dim=axis, descending=descending, stable=True
    ),
    "topk": lambda x, k, axis, smallest=False: x.topk(k, axis, not smallest),
    "cumsum": lambda x, axis: x.cumsum(axis),
    "prod": prod,
    "any": quantifier(torch.any),
    "all": quantifier(torch.all),
    "isnan": torch.isnan,
    "isinf": torch.isinf,
    "isfinite": torch.isfinite,
    "tril": lambda x, offset=0: x.tril(offset),
    "triu": lambda x, offset=0: x.triu(offset),
    "eye": lambda rows, columns: torch.eye(rows, columns),
    "linspace": lambda like, begin, end, count: torch.linspace(begin, end, count, dtype=like.dtype),
    "arange": lambda begin, end, step, integers=False: torch.arange(begin, end, step),
    "einsum": lambda *operands, equation: torch.einsum(equation, *operands),
}


def case(subject, *inputs, title="", backward=True, **arguments):
    def function(*x):
        return FUNCTIONS[subject](*x, **arguments)

    return Case(subject, function, list(inputs), arguments, backward=backward, title=title)


def einsum(equation, *shapes):
    return case("einsum", *(randn(shape) for shape in shapes), equation=equation)


def padded_embedding(count, width, padding_idx, indices):
    arguments = {"count": count, "width": width, "padding_idx": padding_idx}
    return Case("Embedding", torch.nn.Embedding(count, width, padding_idx), [indices], arguments)


def subscript_checks():
    x = randn(4, 5, 6, 3)
    rows, columns = torch.tensor([[0], [-1]]), torch.tensor([2, 0, -2])
    mask, one = randn(5, 6) > 0, torch.tensor(1)
    for at, *tensors in [
        ("-1",),
        ("1,-2,3,0",),
        (":,2:8,-1",),
        ("...,1::2",),
        ("None,1:-1,...,None,-9:2",),
        (":,4:2",),
        ("t", rows),
        (":,t,t", rows, columns),
        (":,t,:,t", rows, columns),
        ("1,:,t", columns),
        (":,t,0,t", rows, columns),
        (":,t,None,t", rows, columns),
        ("t,:,t", one, columns),
        (":,t,:,t", one, one),
        ("t", x > 0),
        (":,t", mask),
        ("t,t,1:", torch.tensor([2]), mask),
        (":,t", torch.tensor(True)),
        ("t", torch.zeros(4, dtype=torch.bool)),
    ]:
        yield case("index", x, *tensors, at=at)
        shape = x[subscripts(at, tensors)].shape
        for values in (randn(shape), randn(()), randn(shape[-1:])):
            yield case("index_put", x, values, *tensors, at=at)
    yield case("index_put", x, randn(1, 1, 6, 1), at="0,0")
    yield case("index_put", x, randn(2, 3, 1, 3), rows * 0, columns, at="t,t", accumulate=True)
    yield case("index", x, columns, at="t")  # which names a row twice
    yield case("steps", x)
    yield case("masked_select", x[..., :1, 0], mask)
    yield case("nonzero", x.round())


def scatter_checks():
    x = randn(4, 5, 6)
    for axis in range(3):
        distinct = randn(4, 5, 6).argsort(axis)
        yield case("scatter", x, distinct, randn(4, 5, 6), axis=axis)
        yield case("scatter", x, distinct[:3, :2, :4], randn(3, 2, 4), axis=axis)
        yield case("scatter_add", x, randint(4, (4, 5, 6)), randn(4, 5, 6), axis=axis)
        yield case("scatter_add", x, randint(4, (3, 2, 4)), randn(3, 2, 4), axis=axis)
        values = randn(4, 5, 6).narrow(axis, 0, 3)
        yield case("index_copy", x, torch.tensor([3, 0, 1]), values, axis=axis)
        yield case("index_add", x, torch.tensor([3, 0, 3]), values, axis=axis)
    yield case("scatter_add", randint(9, (5,)), randint(5, (400,)), randint(9, (500,)), axis=0)


def ordering_checks():
    odd = torch.tensor([math.nan, math.inf, -math.inf, 0.0, -0.0, -math.nan, 1.0, -1.0])
    for length in (7, 43, 300):
        tied = odd[randint(8, (3, length))]
        for x in (randn(2, length, 3), tied, randint(-9, 9, (2, length)), tied > 0):
            for descending in (False, True):
                yield case("sort", x, axis=1, descending=descending)
        yield case("argsort", tied, axis=-1)
        for k in (0, 1, 5, length):
            yield case("topk", randn(2, length, 3), k=k, axis=1)
            yield case("topk", randn(3, length), k=k, axis=-1, smallest=True)
    for subject in ("isnan", "isinf", "isfinite"):
        yield case(subject, odd)
        yield case(subject, torch.arange(3))


def axis_checks():
    x = randn(3, 4, 5)
    with_zeros = x * (torch.rand(3, 4, 5) > 0.25)
    for axes in ("0", "-1", "0,2", "1,2"):
        yield case("flip", x, axes=axes)
        for given in (x, with_zeros, randint(-3, 4, (3, 4, 5)), randn(3, 0, 5)):
            yield case("prod", given, axes=axes, keepdim=axes == "0,2")
        yield case("any", x > 1, axes=axes)
        yield case("all", with_zeros, axes=axes, keepdim=True)
    yield from (case("prod", x), case("any", x > 9), case("all", x < 9), case("all", randn(0)))
    for axis in range(3):
        yield from (case("cumsum", given, axis=axis) for given in (x, x > 0, randint(9, (3, 4, 5))))
        yield case("repeat_interleave", x, repeats=3, axis=axis)
    yield case("roll", x, shifts="7")
    yield case("roll", x, shifts="-1,12,1", axes="0,-1,0")
    yield from (case("repeat", x, repeats=each) for each in ("2,1,3", "2,1,2,1", "1,0,2"))
    for offset in (-9, -2, 0, 1, 9):
        yield from (case(subject, x, offset=offset) for subject in ("tril", "triu"))
        yield case("diagonal", x, offset=offset, axis=2, second=0)
        yield case("diagonal", x, offset=offset, axis=1, second=2)


def checks():
    yield from subscript_checks()
    yield from scatter_checks()
    yield from ordering_checks()
    yield from axis_checks()
    yield from (case("eye", rows=rows, columns=3) for rows in (0, 2, 5))
    yield from (case("linspace", randn(1), begin=2, end=-0.3, count=n) for n in (0, 1, 2, 7))
    yield case("arange", begin=7, end=-6, step=-3, integers=True)
    yield case("arange", begin=0.5, end=3, step=0.25)
    yield einsum("ij,jk", (3, 4), (4, 5))
    yield einsum("ba", (3, 4))
    yield einsum("aB,Bc->ca", (3, 4), (4, 5))
    yield einsum("ii", (4, 4))
    yield einsum("iji->ji", (3, 2, 3))
    yield einsum("iii,i->i", (3, 3, 3), (3,))
    yield einsum("i,j", (3,), (4,))
    yield einsum("bi,ib->b", (3, 4), (4, 3))
    yield einsum(",ij->j", (), (3, 4))
    yield einsum("bqhd,bkhd->bhqk", (2, 3, 4, 5), (2, 6, 4, 5))
    yield einsum("...ij,...jk", (2, 1, 3, 4), (5, 4, 2))
    yield einsum("i...,...j->ji", (2, 3, 4), (4, 5))
    yield einsum("ij,jk->ik", (3, 1), (4, 5))
    yield einsum("ij,jk->ik", (3, 0), (0, 5))
    yield einsum("bn,anm,bm->ba", (2, 5), (3, 5, 4), (2, 4))
    yield einsum("ab,cd,bc,de,x->ea", (2, 3), (4, 5), (3, 4), (5, 6), (2,))
    yield from (padded_embedding(5, 3, index, randint(5, (4, 6))) for index in (0, -2))


def timings():
    x, sequences = randn(512, 1024), randn(32, 200, 128)
    mask, order = x > 0, randn(512, 1024).argsort()
    yield case("index", sequences, at=":,20:180,::2")
    yield case("index", x, randint(-512, 512, (2048,)), at="t")
    yield case("index", x, torch.arange(512), randint(1024, (512,)), at="t,t")
    yield case("index", x, mask, at="t", title="index 512×1024 by a mask")
    table, rows = randn(500_000, 21), randint(500_000, (64,))
    title = "index 64 rows of 500000×21 at=t,0:20, forward"
    yield case("index", table, rows, at="t,0:20", backward=False, title=title)
    yield case("index", randn(128, 128, 128), rows % 128, rows % 127, at="t,:,t")
    yield case("steps", randn(200, 32, 128), title="x[t] for each of 200 steps of 32×128")
    yield case("index_put", sequences, randn(32, 50, 128), at=":,100:150")
    yield case("index_put", x, randn(()), mask, at="t", title="index_put 512×1024 by a mask")
    yield case("flip", sequences, axes="1")
    yield case("flip", x, axes="-1")
    yield case("roll", randn(8, 56, 56, 96), shifts="-3,-3", axes="1,2")
    yield case("repeat", randn(64, 256), repeats="8,4")
    yield case("repeat_interleave", randn(8, 4, 128, 64), repeats=4, axis=1)
    yield case("diagonal", randn(32, 128, 128), offset=0, axis=1, second=2)
    yield case("scatter", x, order[:, :256], randn(512, 256), axis=1)
    yield case("scatter_add", x, randint(1024, (512, 1024)), randn(512, 1024), axis=1)
    yield case("index_copy", x, torch.randperm(512)[:128], randn(128, 1024), axis=0)
    yield case("index_add", randn(4096, 128), randint(4096, (16384,)), randn(16384, 128), axis=0)
    yield case("masked_select", x, mask)
    yield case("nonzero", mask)
    yield case("sort", randn(128, 1024), axis=-1)
    yield case("sort", randn(8192, 16), axis=-1)
    yield case("argsort", randn(100_000), axis=0)
    yield case("topk", randn(32, 50257), k=50, axis=-1)
    yield case("topk", randn(8192, 8), k=2, axis=-1)
    yield case("topk", torch.arange(5e4), k=1000, axis=0, title="topk 50000 ascending k=1000")
    yield from (case("cumsum", x, axis=axis) for axis in (0, 1))
    yield from (case("prod", 1 + x / 100, axes=axes) for axes in ("0", "1"))
    yield case("prod", (1 + x / 100) * (x < 3), axes="1", title="prod 512×1024 with zeros")
    yield case("prod", randn(100_000, 4), axes="1", backward=False, title="prod 100000×4, forward")
    yield case("any", x > 3.5, axes="1")
    yield case("all", x < 3.5, axes="0")
    yield from (case(subject, x) for subject in ("isnan", "isinf", "isfinite"))
    yield from (case(subject, randn(8, 256, 256)) for subject in ("tril", "triu"))
    yield case("eye", rows=1024, columns=1024)
    yield case("linspace", randn(1), begin=0, end=1, count=500_000)
    yield case("arange", begin=0, end=1_000_000, step=2, integers=True)
    yield case("arange", begin=0.0, end=1000.0, step=0.002)
    yield einsum("bqhd,bkhd->bhqk", (8, 128, 8, 64), (8, 128, 8, 64))
    yield einsum("bn,anm,bm->ba", (256, 64), (32, 64, 64), (256, 64))
    yield einsum("bij,bjk->bik", (10000, 3, 3), (10000, 3, 3))
    yield padded_embedding(10000, 256, 0, randint(10000, (32, 128)))
