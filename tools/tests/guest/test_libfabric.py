# SPDX-License-Identifier: GPL-2.0
"""libfabric, with no setting that works around the driver."""

import pytest
from flows import carrying

from harness.lab.programs import exchange, on_tcp


@pytest.mark.parametrize(
    ("provider", "kind", "size"),
    [("verbs", "msg", 65536), ("verbs;ofi_rxm", "rdm", 65536), ("verbs", "dgram", 512)],
)
def test_libfabric(pair, provider, kind, size):
    def command(node):
        domain = node.device + ("-dgram" if kind == "dgram" else "")
        return ["fi_pingpong", "-d", domain, "-p", provider, "-e", kind, "-S", size, "-c", "-I", 10]

    a, b = pair
    with carrying(b, 10 * size):
        exchange((a, command(a)), (b, [*command(b), a.ipv4]), on_tcp(47592))
