# SPDX-License-Identifier: GPL-2.0
"""Runs programs from the Debian 13 root, with bubblewrap.

Folders have the same place in every sandbox, so no tool meets a host path:

    /src     the checkout
    /out     what is built from it
    /kernel  the stock kernel: packages/, source/ and build/
    /images  what guests boot from
    /cargo   cargo's downloads

Work that few need, such as packaging, has a `Site` with a root of its own.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness import host, paths

_ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/sbin:/usr/bin",
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "CARGO_HOME": "/cargo",
    "CARGO_TARGET_DIR": "/out/cargo",
}
_NETWORK_FILES = ("/etc/resolv.conf", "/etc/hosts")
_NETWORK_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "PIP_INDEX_URL")
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


@dataclass(frozen=True, eq=False)
class Site:
    """A root, and the folders that it has in place of the usual ones."""

    root: Path
    folders: Mapping[str, Path] = field(default_factory=dict)


MAIN = Site(paths.ROOT)


def command(
    argv: Sequence[str],
    *,
    site: Site = MAIN,
    mounts: Mapping[str, Path] | None = None,
    environment: Mapping[str, str] | None = None,
    network: bool = False,
    privileged: bool = False,
) -> list[str]:
    """The host command that runs `argv` in /src.

    `mounts` adds writable folders, which must lie under /run. Only a `privileged` command may
    change the root.
    """
    folders = {
        "/out": paths.OUTPUT,
        "/kernel": paths.KERNEL,
        "/images": paths.IMAGES,
        "/cargo": paths.CARGO_HOME,
        **site.folders,
    }
    for folder in folders.values():
        if not folder.exists():
            folder.mkdir(parents=True, exist_ok=True)

    line = ["bwrap", "--die-with-parent", "--unshare-pid", "--clearenv"]
    line += ["--bind" if privileged else "--ro-bind", str(site.root), "/"]
    line += ["--dev", "/dev", "--dev-bind-try", "/dev/kvm", "/dev/kvm", "--proc", "/proc"]
    line += ["--perms", "1777", "--tmpfs", "/tmp", "--tmpfs", "/run", "--tmpfs", "/var/tmp"]
    line += ["--bind", str(paths.CHECKOUT), "/src", "--chdir", "/src"]
    for place, folder in {**folders, **(mounts or {})}.items():
        line += ["--bind", str(folder), place]

    variables = {**_ENVIRONMENT, **(environment or {})}
    if network:
        for file in _NETWORK_FILES:
            line += ["--ro-bind-try", file, file]
        # The host decides whom to trust, as it does for its own downloads.
        line += ["--ro-bind", os.environ.get("SSL_CERT_FILE", _CERTIFICATES), "/run/trusted.crt"]
        variables |= dict.fromkeys(("PIP_CERT", "CARGO_HTTP_CAINFO"), "/run/trusted.crt")
        variables |= {name: os.environ[name] for name in _NETWORK_VARIABLES if name in os.environ}
    else:
        line.append("--unshare-net")
    for name, value in variables.items():
        line += ["--setenv", name, value]

    line += ["--", *argv]
    return host.as_root(line) if privileged else line
