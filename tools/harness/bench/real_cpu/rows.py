# SPDX-License-Identifier: GPL-2.0
"""What is measured on the real CPU."""

from dataclasses import dataclass

from harness.bench.rows import KIB, MIB, Network

SOURCES = ("stream.c", "ends.c")


@dataclass(frozen=True)
class Row:
    """One workload, whose figure is in Gb/s."""

    name: str
    verb: str
    size: int
    network: Network
    mtu: int


_NETWORKS = {
    "": (Network.VETH, 1500),
    "-mtu9000": (Network.VETH, 9000),
    "-wire": (Network.WIRE, 1500),
}
_SIZES = {"1m": MIB, "64k": 64 * KIB, "4k": 4 * KIB}

ROWS = tuple(
    Row(f"real-{verb}-{label}{suffix}", verb, size, network, mtu)
    for suffix, (network, mtu) in _NETWORKS.items()
    for label, size in _SIZES.items()
    for verb in ("write", "read")
    if size == MIB or not suffix
)
