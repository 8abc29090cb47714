# SPDX-License-Identifier: GPL-2.0
"""Two devices with traffic of every kind, from which parts are removed and then put back."""

from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from verbs.support import connection
from verbs.support.constants import UC, UD, Access
from verbs.support.device import Device

from harness.lab import nvme
from harness.lab.networks import GUEST, device_exists
from harness.lab.node import Node
from harness.lab.waiting import wait_for
from stability.support import traffic
from stability.support.worker import Worker

#: NVMe over Fabrics works only in the first namespace, so both of its ends are here.
HOME = Node(device="rxe0", netdev="v0", number=1)
AWAY = Node("b", device="rxeb", netdev="vb", number=2)
_SECOND_CPU = Path("/sys/devices/system/cpu/cpu1/online")
_NAMESPACE = Path("/run/netns", AWAY.namespace)


def _mac(node):
    return f"02:00:00:00:00:{node.number:02x}"


def _gone(*nodes):
    wait_for(lambda: not any(device_exists(node.device) for node in nodes), "devices to go", 90)


class Rig:
    """`start` builds whatever is missing. Each `remove_*` takes something from running traffic."""

    def __init__(self, impairment=""):
        self._impairment = impairment
        self._stack = ExitStack()
        self._seed = 0
        self.workers = {}

    def start(self):
        """Returns once every kind of traffic has moved verified data."""
        self._build()
        nvme.connect(HOME, HOME.ipv4, "--nr-io-queues=2", "--ctrl-loss-tmo=0")
        home, away = (self._stack.enter_context(closing(Device(node))) for node in (HOME, AWAY))
        self._seed += 1
        ipv6 = connection.Path(ip=6)
        kinds = {
            "RC": traffic.reliable(home, away, seed=self._seed),
            "RC on demand": traffic.reliable(
                away, home, largest=30_000, path=ipv6, paging=Access.ON_DEMAND, seed=self._seed
            ),
            "UC": traffic.unreliable(away, home, UC),
            "UD": traffic.unreliable(home, away, UD, path=ipv6),
            "NVMe": traffic.storage(nvme.block_device(HOME), seed=self._seed),
        }
        for name, steps in kinds.items():
            self.workers[name] = self._stack.enter_context(Worker(steps))
        self.advance()

    def advance(self):
        for worker in self.workers.values():
            worker.advance()

    def stop(self):
        """Ends what is left of the traffic."""
        self.workers = {}
        try:
            # First, since it fails the I/O that a worker may be waiting for.
            nvme.disconnect(HOME)
        finally:
            self._stack.close()

    def _build(self):
        if not _NAMESPACE.exists():
            GUEST.run("ip", "netns", "add", AWAY.namespace)
        if not Path("/sys/class/net", HOME.netdev).exists():
            GUEST.ip(
                f"link add {HOME.netdev} address {_mac(HOME)} type veth"
                f" peer name {AWAY.netdev} address {_mac(AWAY)} netns {AWAY.namespace}"
            )
            for node in HOME, AWAY:
                node.add_addresses()
                if self._impairment:
                    node.shell(f"tc qdisc add dev {node.netdev} root netem {self._impairment}")
        for node, other in (HOME, AWAY), (AWAY, HOME):
            # ib_core gives a neighbour one second to answer, and so one chance.
            place = f"lladdr {_mac(other)} dev {node.netdev}"
            node.ip(*(f"neighbour replace {other.address(ip)} {place}" for ip in (4, 6)))
            if not device_exists(node.device):
                node.add_device()
            node.wait_until_usable()

    def remove_process(self):
        for name in ("RC", "RC on demand", "UC"):
            self.workers.pop(name).kill()
        self.advance()

    def remove_cpu(self):
        try:
            _SECOND_CPU.write_text("0")
            self.advance()
        finally:
            _SECOND_CPU.write_text("1")
        self.advance()

    def remove_address(self):
        """Only what uses it stops."""
        address = f"{HOME.ipv4}/24 dev {HOME.netdev}"
        HOME.ip(f"address delete {address}")
        try:
            wait_for(lambda: HOME.ipv4 not in HOME.gids(), "the GID to go")
            # An NVMe host with nothing to send would notice only when its I/O times out.
            with HOME.start("sh", "-c", "nvme id-ctrl /dev/nvme?"):
                for name in ("RC", "NVMe"):
                    wait_for(self.workers[name].ended, f"the {name} connection to fail", 90)
            for name in ("RC on demand", "UD"):
                self.workers[name].advance()
        finally:
            HOME.ip(f"address add {address}")

    def remove_link(self):
        HOME.delete_device()
        _gone(HOME)

    def remove_far_link(self):
        AWAY.delete_device()
        _gone(AWAY)
        self.workers["NVMe"].advance()

    def remove_netdev(self):
        HOME.ip(f"link delete {HOME.netdev}")
        _gone(HOME, AWAY)

    def remove_namespace(self):
        """It takes the veth along, and so both devices."""
        GUEST.run("ip", "netns", "delete", AWAY.namespace)
        _gone(HOME, AWAY)

    def remove_module(self):
        GUEST.run("rmmod", "rdma_rxe")
        assert not any(device_exists(node.device) for node in (HOME, AWAY))
        GUEST.run("modprobe", "rdma_rxe")


REMOVALS = {
    name.removeprefix("remove_"): method
    for name, method in vars(Rig).items()
    if name.startswith("remove_")
}


@contextmanager
def rig(impairment=""):
    """A rig that has not started. `impairment` is netem's, for each direction."""
    made = Rig(impairment)
    with nvme.target(HOME, anywhere=True):
        try:
            yield made
        finally:
            made.stop()
            if _NAMESPACE.exists():
                made.remove_namespace()
