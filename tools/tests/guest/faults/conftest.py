# SPDX-License-Identifier: GPL-2.0
"""The network of the verbs tests. After each test no rule is left, and the kernel log is empty."""

import pytest
from verbs.conftest import a, b, devices, far, near, pytest_make_parametrize_id, tap
from verbs.support import librxedv as dv
from verbs.support.endpoint import Endpoint

from faults.support import Bystanders, Explanations

__all__ = ["a", "b", "devices", "far", "near", "pytest_make_parametrize_id", "tap"]


@pytest.fixture
def tidy(a, b, kernel_log):
    yield
    dv.clear(a)
    dv.clear(b)
    # ib_core logs each change of a port's state.
    assert [line for line in kernel_log.read() if "Port: 1 Link" not in line] == []


@pytest.fixture(params=["veth", "one device"])
def peer(request, a, b, tidy):
    """The endpoint that `a` talks to."""
    with Endpoint(b.device if request.param == "veth" else a.device) as endpoint:
        yield endpoint


@pytest.fixture
def inject(a, peer):
    """Injects faults into a QP, and checks that other QPs of the same contexts see nothing."""
    bystanders = Bystanders(a, peer)

    def inject(qp, faults):
        dv.inject_qp(qp, faults)
        bystanders.check()

    yield inject
    bystanders.check()


@pytest.fixture
def why(a, b, tidy):
    return Explanations(a, b)
