# SPDX-License-Identifier: GPL-2.0
"""`rxedv info`, and the library on devices that are not ours."""

import errno
import json
from contextlib import closing, contextmanager
from ctypes import c_size_t, create_string_buffer

import pytest
from verbs.support import librxedv as dv
from verbs.support.device import Device
from verbs.support.endpoint import Endpoint
from verbs.support.libibverbs import refused

from harness.lab import networks
from harness.lab.networks import GUEST
from harness.lab.node import Node


def complaint(host, *arguments, status=1):
    with host.start("rxedv", *arguments) as command:
        assert command.status(60) == status, command.output()
        return command.output().splitlines()[0]


@pytest.mark.guest(cpus=2)
def test_for_people(single):
    assert single.run("rxedv", "info").splitlines() == [
        "rxe0",
        "  version:       1.1.0",
        "  engines:       2 (CPUs 0-1)",
        "  atomic_cap:    glob",
        "  fetch_add:     8 bytes",
        "  swap:          none",
        "  compare_swap:  8 bytes",
    ]
    assert single.run("rxedv", "info", "rxe0/1") == single.run("rxedv", "info")


@pytest.mark.guest(cpus=2)
def test_for_scripts(single):
    name = 'r"x\\e'
    single.run("rdma", "dev", "set", single.device, "name", name)
    try:
        found = json.loads(single.run("rxedv", "info", name, "--json"))
    finally:
        single.run("rdma", "dev", "set", name, "name", single.device)
    atomics = {"fetch_add": [8], "swap": [], "compare_swap": [8]}
    rest = {"version": "1.1.0", "engines": [0, 1], "atomic_cap": "glob"}
    assert found == [{"name": name, "pci_atomic_caps": atomics, **rest}]


def test_mistakes(single):
    assert complaint(single, "info", "rxe7").endswith("rxe7; the known devices are rxe0")
    assert (
        complaint(single, "info", "--yaml", status=2) == "error: unexpected argument '--yaml' found"
    )
    assert complaint(single, "show", status=2) == "error: unrecognized subcommand 'show'"


@contextmanager
def foreign(kind):
    """A device of the kernel's own driver of that kind."""
    node = Node(device="other0", netdev="w0", number=7)
    with networks.veth("w0", "w1"):
        node.add_addresses()
        node.run("rdma", "link", "add", node.device, "type", kind, "netdev", node.netdev)
        yield node


def refuses_every_call(node):
    assert complaint(node, "info", node.device).endswith("is not a device of the Rust rxe driver")
    assert node.device not in GUEST.run("rxedv", "info", "--json")
    room, size = create_string_buffer(dv.DEVICE_BYTES), c_size_t(dv.DEVICE_BYTES)
    with closing(Device(node, addressed=False)) as device, Endpoint(device) as endpoint:
        for name, item, *arguments in (
            ("_rxedv_query_device_ex", endpoint, None, room, size),
            ("rxedv_ctx_get_engine_count", endpoint, room),
            ("rxedv_ctx_get_engine_mask", endpoint, room),
            ("rxedv_pd_get_engine_mask", endpoint.pd, room),
            ("rxedv_pd_set_engine_mask", endpoint.pd, dv.mask({0})),
            *((f"rxedv_pd_get_{queue}_placement", endpoint.pd, room) for queue in ("sq", "rq")),
            *((f"rxedv_pd_set_{queue}_placement", endpoint.pd, 0) for queue in ("sq", "rq")),
            ("_rxedv_query_qp", endpoint.qp(), room, size),
            ("rxedv_inject", endpoint, dv.Target.DEVICE, 0, b"drop=1%"),
            ("rxedv_clear", endpoint, dv.Target.DEVICE, 0),
            ("_rxedv_next_rule", endpoint, room, size),
            ("_rxedv_next_failure", endpoint, 0, room, size),
        ):
            with refused(errno.EOPNOTSUPP):
                dv.call(name, item.pointer, *arguments)
    assert not any(room.raw)


@pytest.mark.guest(driver="c")
def test_the_c_driver():
    with foreign("rxe") as node:
        refuses_every_call(node)


@pytest.mark.debug
def test_another_driver():
    with foreign("siw") as node:
        refuses_every_call(node)
