# SPDX-License-Identifier: GPL-2.0
"""What the set-up needs from the host: root's rights and a few Debian packages."""

import os
import platform
import shutil
import subprocess

from harness import paths, progress
from harness.errors import HarnessError


def as_root(command: list[str]) -> list[str]:
    """`command`, through sudo unless we are root."""
    if os.geteuid() == 0:
        return command
    # Ask for the password now: later it would compete with the progress lines.
    if not shutil.which("sudo") or subprocess.run(["sudo", "true"], check=False).returncode:
        raise HarnessError(
            "The first set-up installs packages: run it as root, or with sudo usable"
        )
    return ["sudo", "--preserve-env=http_proxy,https_proxy,no_proxy", *command]


def install(*packages: str) -> None:
    """Installs or upgrades Debian packages on the host."""
    if platform.machine() != "x86_64" or not shutil.which("apt-get"):
        raise HarnessError("Guests need an x86-64 host with Debian 12 or 13")
    script = (
        'apt-get update; apt-get -o DPkg::Lock::Timeout=600 install -y --no-install-recommends "$@"'
    )
    command = ["env", "DEBIAN_FRONTEND=noninteractive", "sh", "-c", script, "sh", *packages]
    progress.run(f"Installing {', '.join(packages)}", as_root(command), paths.STAMPS / "host.log")
