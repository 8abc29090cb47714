# SPDX-License-Identifier: GPL-2.0
"""Where the checkout and the cache are on the host."""

import hashlib
import os
import re
from pathlib import Path


def _cache() -> Path:
    if chosen := os.environ.get("RXE_CACHE"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "rdma-rxe"


HARNESS = Path(__file__).resolve().parent
CHECKOUT = HARNESS.parent.parent

#: The series of Linux that the module supports, from the oldest to the newest.
SERIES = re.findall(r"(?m)^[\d.]+", (CHECKOUT / "tools/series.txt").read_text())

CACHE = _cache()
ROOT = CACHE / "root"
KERNEL = CACHE / "kernel"
IMAGES = CACHE / "images"
CARGO_HOME = CACHE / "cargo"
PLAIN_ROOTS = CACHE / "plain"
STAMPS = CACHE / "stamps"

#: Everything that is built from this checkout.
OUTPUT = CACHE / "checkouts" / hashlib.sha256(bytes(CHECKOUT)).hexdigest()[:12]
