# SPDX-License-Identifier: GPL-2.0
"""One network for all these tests, and on it a fresh pair of endpoints for each."""

from contextlib import closing, contextmanager
from enum import Enum
from pathlib import Path

import pytest

from harness.lab import networks
from verbs.support.device import Device
from verbs.support.endpoint import Endpoint
from verbs.support.far_end import far_end
from verbs.support.wire import Tap

# Has room for the largest path MTU.
_MTU = 4200


def pytest_make_parametrize_id(val):
    """Names, not numbers, in the names of tests."""
    return val.name if isinstance(val, Enum) else None


@contextmanager
def _bridged_pair():
    with networks.bridged_pair() as nodes:
        networks.GUEST.ip(f"link set pa mtu {_MTU}", f"link set pb mtu {_MTU}")
        for node in nodes:
            node.ip(f"link set {node.netdev} mtu {_MTU}")
        yield nodes


@pytest.fixture(scope="package")
def devices(request):
    """Two devices on a veth or, with the indirect parameter "bridged", on a bridge."""
    bridged = getattr(request, "param", None) == "bridged"
    with (
        _bridged_pair() if bridged else networks.pair(_MTU) as nodes,
        closing(Device(nodes.a)) as first,
        closing(Device(nodes.b)) as second,
    ):
        yield first, second


@pytest.fixture
def a(devices):
    """An endpoint on the first device: by custom, the requester."""
    with Endpoint(devices[0]) as endpoint:
        yield endpoint


@pytest.fixture
def b(devices):
    """An endpoint on the second device."""
    with Endpoint(devices[1]) as endpoint:
        yield endpoint


@pytest.fixture
def tap(a, b):
    """The wire, as seen from `a`."""
    with Tap(a, b) as opened:
        yield opened


@pytest.fixture
def near(two_guests):
    """An endpoint on this guest's device, for tests marked `guest(peer=...)`."""
    with closing(Device(two_guests.a)) as device, Endpoint(device) as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def far(two_guests):
    """What `near` talks to, in the second guest."""
    with far_end(two_guests.b) as end:
        yield end


@pytest.fixture
def huge_pages():
    """Reserves a few huge pages."""
    pool = Path("/proc/sys/vm/nr_hugepages")
    before = pool.read_text()
    pool.write_text(str(int(before) + 8))
    yield
    pool.write_text(before)


@pytest.fixture
def quiet_kernel(kernel_log):
    """Bad input must not reach the kernel log, where it could flood it."""
    yield
    assert kernel_log.read() == []
