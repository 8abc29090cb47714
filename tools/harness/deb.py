# SPDX-License-Identifier: GPL-2.0
"""`make deb`: runs `tools/build-deb.sh` in a root that has Debian's packaging tools."""

from pathlib import Path

from harness import paths, progress, rxe_run, sandbox, setup

_SITE = sandbox.Site(paths.CACHE / "deb/root")
_TOOLS = setup.own_root("deb", "packaging", _SITE)


def build() -> list[Path]:
    """Builds the packages and checks them, and returns their files."""
    _TOOLS.ensure()
    rxe_run.stage()
    command = sandbox.command(["tools/build-deb.sh", rxe_run.STAGED], site=_SITE, network=True)
    progress.run("Building the packages", command, paths.OUTPUT / "deb.log")
    return sorted((paths.CHECKOUT / "build/deb").glob("*.deb"))
