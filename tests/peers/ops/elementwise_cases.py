import torch
from case import Case


def checks():
    yield Case("tanh", torch.tanh, [torch.randn(3, 7)])


def timings():
    yield Case("tanh", torch.tanh, [torch.randn(512, 1024)])
