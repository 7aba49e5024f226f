"""PyTorch's half of a case."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch


@dataclass
class Case:
    """Floating inputs and weights are converted: to f64 for a check, to f32 for a timing."""

    subject: str  # its name in the family's C++ table
    function: Callable  # of the inputs, to a tensor or a sequence of them
    inputs: list[torch.Tensor]
    arguments: dict = field(default_factory=dict)  # numbers, flags and text, for the C++ half
    module: torch.nn.Module | None = None  # whose state tare loads; by default, `function`
    constants: tuple[int, ...] = ()  # the floating inputs that get no gradient
    backward: bool = True
    title: str = ""  # by default, the subject with its shapes and arguments

    def __post_init__(self):
        if self.module is None and isinstance(self.function, torch.nn.Module):
            self.module = self.function
        if not self.title:
            shapes = ["×".join(map(str, x.shape)) for x in self.inputs[:1]]
            settings = [f"{name}={value}" for name, value in self.arguments.items()]
            self.title = " ".join([self.subject, *shapes, *settings])
