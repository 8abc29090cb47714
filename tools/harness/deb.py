# SPDX-License-Identifier: GPL-2.0
"""`make deb`: runs `tools/build-deb.sh` in a root that has Debian's packaging tools."""

from pathlib import Path

from harness import paths, progress, rxe_run, sandbox, setup

_SITE = sandbox.Site(paths.CACHE / "deb/root")
_TOOLS = setup.own_root("deb", "packaging", _SITE)


def build() -> list[Path]:
    """Builds the packages and checks them, and returns their files."""
    progress.run("Building the packages", command(paths.CHECKOUT), paths.OUTPUT / "deb.log")
    return sorted((paths.CHECKOUT / "build/deb").glob("*.deb"))


def command(checkout: Path) -> list[str]:
    """The command that builds the packages of any checkout, in its build/deb."""
    _TOOLS.ensure()
    rxe_run.stage()
    line = ["env", "--chdir=/run/checkout", "tools/build-deb.sh", rxe_run.STAGED]
    return sandbox.command(line, site=_SITE, mounts={"/run/checkout": checkout}, network=True)
