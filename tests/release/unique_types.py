"""Fails if two files define a type of one name in one namespace.

The linker keeps one of their inline members for both, which an optimized build may hide.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ("lib", "autograd", "layers", "optim", "train", "onnx", "tools")


def types_in(path):
    """clang-format leaves what is at namespace scope unindented."""
    scopes = []
    for line in path.read_text().splitlines():
        if opened := re.fullmatch(r"(?:inline )?namespace ?([\w:]*) \{(?: *//.*)?", line):
            scopes.append(opened[1])
        elif line.startswith("}  // namespace"):
            scopes.pop()
        elif (found := re.match(r"(?:struct|class) (\w+) (?:final )?[:{]", line)) and all(scopes):
            yield "::".join([*scopes, found[1]])


def main():
    places = defaultdict(set)
    for folder in FOLDERS:
        for path in (ROOT / folder).rglob("*.[ch]pp"):
            for name in types_in(path):
                places[name].add(str(path.relative_to(ROOT)))
    repeated = {name: paths for name, paths in places.items() if len(paths) > 1}
    for name, paths in repeated.items():
        print(f"{name} is defined in {' and '.join(sorted(paths))}")
    return 1 if repeated or "tare::Tensor" not in places else 0


if __name__ == "__main__":
    sys.exit(main())
