# SPDX-License-Identifier: GPL-2.0
"""Checks that each top-level module of the driver imports only from the layers below it."""

import re
from collections.abc import Iterator
from pathlib import Path

#: Declares the layers, lowest first.
_ROOT = "rxe.rs"
_MOST_LOOSE_FILES = 5


def check(folder: Path) -> str | None:
    """Returns what is wrong with the crate in `folder`, if anything."""
    layers = re.findall(r"^mod (\w+);", (folder / _ROOT).read_text(), re.MULTILINE)
    problems = [] if layers else [f"{_ROOT} declares no modules"]
    for rank, layer in enumerate(layers):
        for file in (*folder.glob(f"{layer}.rs"), *folder.glob(f"{layer}/**/*.rs")):
            name = file.relative_to(folder)
            # How many times `super::` may be written before it leaves the layer.
            depth = len(name.parts) - (2 if name.name == "mod.rs" else 1)
            code = re.sub(r"//.*", "", file.read_text())
            if "super::" * (depth + 1) in code:
                problems.append(f"{name} leaves its layer with super::; write crate:: instead")
            problems += [
                f"{name} uses crate::{used}, which is not a layer below {layer}"
                for used in sorted(set(_used(code)) - set(layers[: rank + 1]))
            ]
    if len(list(folder.glob("*.rs"))) > _MOST_LOOSE_FILES:
        problems.append(f"More than {_MOST_LOOSE_FILES} files are in no layer's folder")
    return "\n".join(problems) or None


def _used(code: str) -> Iterator[str]:
    """The first name of each path that starts with `crate::`."""
    yield from re.findall(r"\bcrate::(\w+|\*)", code)
    for group in re.findall(r"\bcrate::\{([^;]*)\};", code):
        while "{" in group:
            group = re.sub(r"\{[^{}]*\}", "", group)
        yield from re.findall(r"(?:^|,)\s*(\w+|\*)", group)
