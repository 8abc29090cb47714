# SPDX-License-Identifier: GPL-2.0
"""`make rustdoc`: the documentation of the module's crates. A warning is an error."""

import subprocess
from pathlib import Path

from harness import crates, paths, sandbox
from harness.errors import HarnessError

#: It is bindgen's output, without a comment.
_GENERATED = "rdma_sys"


def build() -> Path:
    """Writes the pages, and returns the first."""
    for crate in crates.build():
        if crate.name == _GENERATED:
            continue
        done = subprocess.run(_command(crate), capture_output=True, text=True, check=False)
        if done.returncode:
            raise HarnessError(f"{done.stderr}rustdoc refuses the crate {crate.name}")
    return paths.OUTPUT / "rustdoc/rdma_rxe/index.html"


def _command(crate: crates.Crate) -> list[str]:
    options = [option for option in crate.options if not option.startswith("--emit")]
    options[options.index("--out-dir") + 1] = "/out/rustdoc"
    line = ["env", f"--chdir={crates.FOLDER}", "rustdoc", *options]
    line += ["--document-private-items", "-Dwarnings", "-Arustdoc::private_intra_doc_links"]
    line.append(crate.root)
    return sandbox.command(line, environment={**crate.environment, "RUSTC_BOOTSTRAP": "1"})
