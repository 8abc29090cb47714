# SPDX-License-Identifier: GPL-2.0
"""A place where programs run, and an RDMA device in such a place."""

import ipaddress
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.lab.process import LocalProcess, Process
from harness.lab.waiting import wait_for

#: The GID table is long and slow to read, and fills from the front.
_GIDS_READ = 12


@dataclass(frozen=True)
class Host:
    """A network namespace of this guest or of its peer; by default, this guest's first."""

    namespace: str | None = None
    launch: Callable[[Sequence[str]], Process] = LocalProcess

    def start(self, *argv: object) -> Process:
        """Starts a program."""
        prefix = ["ip", "netns", "exec", self.namespace] if self.namespace else []
        return self.launch([*prefix, *map(str, argv)])

    def run(self, *argv: object, timeout: float = 60) -> str:
        """Runs a program, which must succeed, and returns its output."""
        with self.start(*argv) as process:
            return process.wait(timeout)

    def shell(self, *lines: str, timeout: float = 60) -> str:
        """Runs lines of a shell script, each of which must succeed, and returns their output."""
        return self.run("sh", "-ec", "\n".join(lines), timeout=timeout)

    def ip(self, *commands: str) -> None:
        """Runs several `ip` commands for the price of one process."""
        self.run("sh", "-c", 'printf "%s\\n" "$@" | ip -batch -', "sh", *commands)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Moves the calling thread into this namespace, which must be in this guest."""
        if self.launch is not LocalProcess:
            raise ValueError("A thread cannot move to another guest")
        target = f"/run/netns/{self.namespace}" if self.namespace else "/proc/1/ns/net"
        with Path("/proc/thread-self/ns/net").open() as origin, Path(target).open() as namespace:
            os.setns(namespace, os.CLONE_NEWNET)
            try:
                yield
            finally:
                os.setns(origin, os.CLONE_NEWNET)


@dataclass(frozen=True, kw_only=True)
class Node(Host):
    """An rxe device, its netdev and their addresses."""

    device: str
    netdev: str
    #: The last part of both addresses.
    number: int

    @property
    def ipv4(self) -> str:
        """The netdev's IPv4 address."""
        return f"192.0.2.{self.number}"

    @property
    def ipv6(self) -> str:
        """The netdev's global IPv6 address."""
        return f"2001:db8::{self.number}"

    def bring_up(self) -> None:
        """Gives the netdev its addresses and its device."""
        self.add_addresses()
        self.add_device()

    def add_addresses(self) -> None:
        """Gives the netdev its addresses, and sets it up."""
        self.ip(
            "link set lo up",
            f"address add {self.ipv4}/24 dev {self.netdev}",
            f"address add {self.ipv6}/64 dev {self.netdev} nodad",
            f"link set {self.netdev} up",
        )

    def add_device(self) -> None:
        """Creates the rxe device."""
        self.run("rdma", "link", "add", self.device, "type", "rxe", "netdev", self.netdev)

    def delete_device(self) -> None:
        """Deletes the rxe device."""
        self.run("rdma", "link", "delete", self.device)

    def wait_until_usable(self) -> None:
        """Waits for an active port that has a GID for each address, and for IPv6 to answer."""
        wait_for(lambda: self.state() == "ACTIVE", f"{self.device} to be active")
        wanted = {self.ipv4, self.ipv6}
        wait_for(lambda: wanted <= self.gids().keys(), f"the GIDs of {self.device}")
        # IPv6 starts on the kernel's delayed carrier event, which adds this address. ib_core waits
        # only a second for a neighbour.
        link_local = ("-6", "address", "show", "dev", self.netdev, "scope", "link", "-tentative")
        wait_for(lambda: self.run("ip", *link_local), f"IPv6 on {self.netdev}")

    def state(self) -> str:
        """The port's state, such as ACTIVE or DOWN."""
        return self.run("cat", f"{self._port}/state").split()[1]

    def gids(self) -> dict[str, int]:
        """The index of each address in the GID table."""
        files = (f"{self._port}/gids/{index}" for index in range(_GIDS_READ))
        gids = map(ipaddress.IPv6Address, self.run("cat", *files).split())
        return {str(gid.ipv4_mapped or gid): index for index, gid in enumerate(gids) if int(gid)}

    def gid_index(self, version: int = 4) -> int:
        """The index of the GID for this node's IPv4 or IPv6 address."""
        return self.gids()[self.address(version)]

    def address(self, version: int = 4) -> str:
        """The IPv4 or IPv6 address."""
        return {4: self.ipv4, 6: self.ipv6}[version]

    def counters(self) -> dict[str, int]:
        """The port's counters, as `rdma statistic` names them."""
        [link] = json.loads(self.run("rdma", "-j", "statistic", "show", "link", f"{self.device}/1"))
        return {name: value for name, value in link.items() if name not in {"ifname", "port"}}

    @contextmanager
    def qdisc(self, *arguments: object) -> Iterator[None]:
        """Puts a queueing discipline on the netdev, as in `qdisc("netem", "loss", "1%")`."""
        self.run("tc", "qdisc", "add", "dev", self.netdev, "root", *arguments)
        try:
            yield
        finally:
            self.run("tc", "qdisc", "delete", "dev", self.netdev, "root")

    @property
    def _port(self) -> str:
        return f"/sys/class/infiniband/{self.device}/ports/1"
