"""Writes docs/api.md from the public headers. With --check, it exits 1 if that page is stale.

It relies on clang-format's layout: a declaration ends where its line does.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "api.md"
LIBRARIES = ["lib", "autograd", "layers", "layers/kernels", "optim", "train", "train/mpi", "onnx"]
PREFACE = """# API reference

`python3 docs/api_reference.py` makes this page from the headers, so edit those. Every name is in
the namespace `tare`, unless its section opens another. `<tare/tare.hpp>` includes every header but
`kernels.hpp`, `mpi.hpp`, `onnx.hpp` and those named after another library.
"""

COMMENT_OR_LITERAL = re.compile(r"""//.*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""")
# Where a body or a constructor's initialisers begin, once all that is in brackets is blanked.
BODY = re.compile(r"(?<!requires)\( *\)(?: const&*| noexcept| override| final)*(?=\s+[:{])")


def blanked(text: str, brackets: bool = False) -> str:
    """The text with spaces for comments, literals and, if asked, all that is inside brackets."""
    code = list(COMMENT_OR_LITERAL.sub(lambda found: " " * len(found[0]), text))
    depth = 0
    for i, character in enumerate(code if brackets else []):
        depth -= character in ")}"
        if depth > 0:
            code[i] = " "
        depth += character in "({"
    return "".join(code)


def items(text: str) -> Iterator[str]:
    """Whole declarations, each with its comment; access labels; and empty lines."""
    held: list[str] = []
    for line in text.splitlines():
        held.append(line)
        code = blanked("\n".join(held), brackets=True).strip()
        is_clause = re.search(r"\brequires\( *\) \{ *\}$", code)
        if not line.strip() and not code or re.search(r"(;|\}|^\w+:)$", code) and not is_clause:
            yield "\n".join(held)
            held = []


def public(text: str) -> str:
    """The declarations of a namespace or a type, without private parts and bodies."""
    kept: list[str] = []
    hidden = False
    for item in items(text):
        code = blanked(item, brackets=True)
        if code.strip() in ("public:", "protected:", "private:"):
            hidden = code.strip() == "private:"
        if hidden or re.match(r"\s*friend (class|struct) ", code):
            continue
        if re.match(r"\s*(template <.*>\s+)?(class|struct) .*\{ *\};", code):
            start, end = code.index("{") + 1, code.rindex("}")
            if "\n" in item[start:end]:
                indent = item[item.rindex("\n", 0, end) : end]
                item = item[:start] + public(item[start:end]) + indent + item[end:]
        elif code.rstrip().endswith("}"):
            signature = BODY.search(code)
            if not signature:
                sys.exit(f"cannot tell where the body begins in:\n{item}")
            item = item[: signature.end()] + ";"
        kept.append(item)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).rstrip()


def names(declarations: str) -> list[str]:
    """What is declared outside any type, but for operators."""
    found = []
    for item in items(declarations):
        code = re.sub(r"\[\[.*?\]\] ", "", blanked(item, brackets=True))
        code = re.sub(r"(?m)^template <.*>$|requires\( *\)", "", code)
        name = re.search(r"(?:class|struct) (\w+)(?=.*\{)|(\w+)(?: =|\()", code)
        if name and "operator" not in code.split("(")[0].split("{")[0]:
            found.append(name[1] or name[2])
    return list(dict.fromkeys(found))


def headers() -> list[Path]:
    folders = [ROOT / library / "include" / "tare" for library in LIBRARIES]
    return [header for folder in folders for header in sorted(folder.glob("*.hpp"))]


def public_part(header: Path) -> tuple[str, str]:
    """Its namespace, and the declarations in it."""
    text = header.read_text(encoding="utf-8")
    scope = re.search(r"(?ms)^namespace (tare\S*) \{\n(.*)^\}  // namespace \1$", text)
    if not scope:
        sys.exit(f"{header}: no namespace tare")
    body = re.sub(r"(?ms)^namespace detail \{.*?// namespace detail\n", "", scope[2])
    declarations = public(re.sub(r"(?m)^ *// NOLINT.*\n", "", body)).strip()
    return scope[1], re.sub(r"detail::.*;", "/* ... */", declarations)  # in a requires clause


def describe(header: Path) -> tuple[str, str]:
    """Its row of the index, and its section."""
    text = header.read_text(encoding="utf-8")
    namespace, declarations = public_part(header)
    prefix = f"{namespace}::".removeprefix("tare::")
    listed = ", ".join(f"`{prefix}{name}`" for name in names(declarations))
    if prefix:
        declarations = f"namespace {namespace} {{\n\n{declarations}\n\n}}"
    opening = text[: text.index("#pragma once")]
    source = f"[`<tare/{header.name}>`](../{header.relative_to(ROOT).as_posix()})"
    # Not `cpp`: the tests build each such block as a program.
    block = "\n".join(filter(None, ["```c++", opening, declarations, "```"]))
    row = f"| [{header.name}](#{header.stem}hpp) | {listed} |"
    return row, f"## {header.name}\n\n{source}\n\n{block}\n"


def page() -> str:
    described = [describe(header) for header in headers()]
    index = "\n".join(["| Header | Names |", "|---|---|", *(row for row, _ in described), ""])
    return "\n".join([PREFACE, index, *(section for _, section in described)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing")
    if not parser.parse_args().check:
        PAGE.write_text(page(), encoding="utf-8")
    elif not PAGE.exists() or PAGE.read_text(encoding="utf-8") != page():
        print("docs/api.md is stale; run python3 docs/api_reference.py", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
