# SPDX-License-Identifier: GPL-2.0
"""Runs cargo on the project's workspaces."""

from harness import sandbox, setup


def cargo(folder: str, *arguments: str) -> list[str]:
    """The command that runs cargo on the workspace in `folder`."""
    setup.PACKAGES.ensure()
    # Cargo looks for its configuration from the working folder upward.
    return sandbox.command(["env", f"--chdir={folder}", "cargo", *arguments], network=True)
