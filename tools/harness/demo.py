# SPDX-License-Identifier: GPL-2.0
"""`make demo`: two guests on one link, and in one of them what a user would type."""

import sys

from harness import guest
from harness.driver import Driver
from harness.qemu import Machine

_SECONDS = 300


def run(driver: Driver) -> int:
    """Shows `boot/demo.sh`, and returns its exit status."""
    print("Booting two guests on Debian's stock kernel ...", file=sys.stderr)
    script = "/src/tools/harness/boot/demo.sh"
    with (
        guest.boot_peer(Machine(driver), f"{script} server") as (_, cable),
        guest.boot(Machine(driver, load=False), f"{script} client", cable=cable) as client,
    ):
        return client.finish(_SECONDS)
