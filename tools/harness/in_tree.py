# SPDX-License-Identifier: GPL-2.0
"""Builds the module as a part of the kernel's source tree. `in-tree.sh` does the work."""

from pathlib import Path

from harness import paths, sandbox, setup


def command(output: Path) -> list[str]:
    """The command that leaves rdma_rxe.ko in `output`."""
    setup.KERNEL_BUILD.ensure()
    # The two folders that change are copies. They keep their places, so nothing else is rebuilt.
    folders = {
        "/kernel/source/drivers/infiniband": output / "infiniband",
        "/kernel/build": output / "build",
        "/run/output": output,
        "/run/stock": paths.KERNEL,
    }
    return sandbox.command(["tools/harness/in-tree.sh"], site=sandbox.Site(paths.ROOT, folders))
