# SPDX-License-Identifier: GPL-2.0
"""The C programs in this folder, each of which takes its settings from its environment."""

from collections.abc import Mapping
from pathlib import Path

from harness.lab.networks import GUEST, Pair


def name(sources: tuple[str, ...]) -> str:
    """The name of the program that is built from `sources`."""
    return "-".join(source.removesuffix(".c") for source in sources)


def compile_here(sources: tuple[str, ...]) -> str:
    """Builds a program in the guest, and returns its path."""
    program, files = f"/tmp/{name(sources)}", map(Path(__file__).with_name, sources)
    GUEST.run("gcc", "-O2", "-o", program, *files, "-libverbs", timeout=600)
    return program


def environment(settings: Mapping[str, object]) -> list[str]:
    """The arguments for `env` that pass on `settings`."""
    return [f"{key.upper()}={value}" for key, value in settings.items()]


def prepare(nodes: Pair) -> dict[str, object]:
    """Keeps each row from affecting the next. Returns the settings that name the nodes."""
    settings: dict[str, object] = {}
    for end, node, peer in (("near", nodes.a, nodes.b), ("far", nodes.b, nodes.a)):
        # Loss must not make a neighbour unreachable, nor may TCP remember an earlier path.
        mac = peer.run("cat", f"/sys/class/net/{peer.netdev}/address").strip()
        node.ip(f"neighbour replace {peer.ipv4} lladdr {mac} dev {node.netdev} nud permanent")
        node.shell("echo 1 >/proc/sys/net/ipv4/tcp_no_metrics_save")
        settings |= {
            f"{end}_device": node.device,
            f"{end}_gid_index": node.gid_index(),
            f"{end}_address": node.ipv4,
            f"{end}_namespace": f"/run/netns/{node.namespace}",
        }
    return settings
