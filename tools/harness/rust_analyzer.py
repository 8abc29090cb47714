# SPDX-License-Identifier: GPL-2.0
"""`make rust-analyzer`: describes the module's crates, and the kernel's, to an editor."""

import json
import subprocess
from pathlib import Path
from typing import Any

from harness import crates, paths, sandbox
from harness.errors import HarnessError

#: The editor runs outside the sandbox.
_ON_HOST = {
    "/src": paths.CHECKOUT,
    "/out": paths.OUTPUT,
    "/kernel": paths.KERNEL,
    "/usr": paths.ROOT / "usr",
}


def write() -> Path:
    """Writes rust-project.json in the checkout, and returns its path."""
    ours = crates.build()
    project = _kernel_project()
    known: list[dict[str, Any]] = project["crates"]
    for entry in known:
        entry["is_workspace_member"] = False
    for crate in ours:
        known.append(_describe(crate, known))
    # Without this the editor would look for core's source behind an absolute link.
    project["sysroot_src"] = str(Path(known[0]["root_module"]).parents[2])
    file = paths.CHECKOUT / "rust-project.json"
    file.write_text(json.dumps(_on_host(project), indent=1))
    return file


def _kernel_project() -> dict[str, Any]:
    """What Kbuild makes of a module without crates. It cannot find ours."""
    folder = paths.OUTPUT / "rust-analyzer"
    folder.mkdir(exist_ok=True)
    command = sandbox.command(["make", "-C", "/kernel/build", f"M=/out/{folder.name}", folder.name])
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise HarnessError(f"Kbuild did not describe the kernel's crates:\n{done.stderr}")
    project: dict[str, Any] = json.loads((folder / "rust-project.json").read_text())
    return project


def _describe(crate: crates.Crate, known: list[dict[str, Any]]) -> dict[str, Any]:
    numbers = {entry["display_name"]: number for number, entry in enumerate(known)}
    return {
        "display_name": crate.name,
        "root_module": crate.root,
        "edition": known[numbers["kernel"]]["edition"],
        "is_workspace_member": True,
        "deps": [{"crate": numbers[name], "name": name} for name in ("core", *crate.uses)],
        "cfg": [*known[numbers["kernel"]]["cfg"], *crate.values("--cfg")],
        "env": crate.environment,
        "source": {
            "include_dirs": [str(Path(crate.root).parent), crates.FOLDER],
            "exclude_dirs": [],
        },
    }


def _on_host(value: object) -> object:
    """`value`, with the host's path for each of the sandbox's."""
    if isinstance(value, dict):
        return {key: _on_host(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_on_host(each) for each in value]
    if isinstance(value, str):
        for place, folder in _ON_HOST.items():
            if Path(value).is_relative_to(place):
                return str(folder / Path(value).relative_to(place))
    return value
