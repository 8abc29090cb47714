# SPDX-License-Identifier: GPL-2.0
"""Holds up and drops packets on a netdev, and tells what happened to them."""

import json
from contextlib import contextmanager
from itertools import count

_tables = count()


def qdiscs(host, netdev):
    return json.loads(host.run("tc", "-j", "-s", "qdisc", "show", "dev", netdev))


def statistics(host, netdev):
    return qdiscs(host, netdev)[0]


@contextmanager
def plugged(host, netdev):
    """Holds the UDP over IPv4 that a netdev sends. Calling what it gives lets all go at once."""
    plug = f"dev {netdev} parent 1:1 plug"
    host.shell(
        f"tc qdisc add dev {netdev} root handle 1: prio bands 2 priomap {'1 ' * 16}",
        f"tc qdisc add {plug} limit {1 << 22}",
        f"tc filter add dev {netdev} protocol ip u32 match ip protocol 17 0xff flowid 1:1",
    )
    try:
        # On a real-time kernel, a task that preempts `tc` could receive the first few alone.
        yield lambda: host.shell(f"chrt --fifo 99 tc qdisc change {plug} release_indefinite")
    finally:
        host.run("tc", "qdisc", "delete", "dev", netdev, "root")


@contextmanager
def dropping(node, condition=""):
    """Drops the arriving RoCE packets that meet a condition of nft's, of which there must be some.

    A `Tap` still sees them.
    """
    table = f"netdev dropping{next(_tables)}"
    hook = f"type filter hook ingress device {node.netdev} priority 0"
    rule = f"udp dport 4791 {condition} counter drop"
    node.run("nft", f"table {table} {{ chain in {{ {hook}; {rule}; }}; }}")
    try:
        yield
        *_, entry = json.loads(node.run("nft", "-j", f"list table {table}"))["nftables"]
        assert entry["rule"]["expr"][-2]["counter"]["packets"], f"Nothing met {condition!r}"
    finally:
        node.run("nft", f"delete table {table}")
