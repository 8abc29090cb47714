# SPDX-License-Identifier: GPL-2.0
"""Takes QPs through their states, towards each other."""

from dataclasses import dataclass

from verbs.support.constants import PATH_MTUS, RC, UD, Access, State
from verbs.support.requests import Destination, send

QKEY = 0x1A2B3C4D
UNLIMITED = 7


def ack_timeout(code):
    """In seconds."""
    return 4.096e-6 * 2**code


@dataclass(frozen=True)
class Path:
    """The attributes of a connection. The defaults are patient enough for a slow machine."""

    ip: int = 4
    mtu: int = 1024
    psn: int = 0x1234
    timeout: int = 18
    retries: int = 7
    rnr_retries: int = UNLIMITED
    #: 1.28 ms.
    rnr_timer: int = 14
    reads: int = 16
    access: Access = Access.REMOTE
    hop_limit: int = 64
    traffic_class: int = 0
    flow_label: int = 0
    static_rate: int = 0

    def steps(self, qp, address, qpn):
        """The attributes that take `qp` to each of INIT, RTR and RTS."""
        init, rtr, rts = {"pkey_index": 0, "port_num": 1}, {}, {"sq_psn": self.psn}
        if qp.transport == UD:
            init["qkey"] = QKEY
        else:
            init["access"] = self.access
            rtr = {
                "address": qp.endpoint.route(address, static_rate=self.static_rate, **self.marks()),
                "path_mtu": PATH_MTUS.index(self.mtu) + 1,
                "dest_qp_num": qpn,
                "rq_psn": self.psn,
            }
        if qp.transport == RC:
            rtr |= {"max_dest_rd_atomic": self.reads, "min_rnr_timer": self.rnr_timer}
            rts |= {"timeout": self.timeout, "retry_cnt": self.retries}
            rts |= {"rnr_retry": self.rnr_retries, "max_rd_atomic": self.reads}
        return {State.INIT: init, State.RTR: rtr, State.RTS: rts}

    def marks(self):
        """What the IP header is to carry."""
        return {name: getattr(self, name) for name in ("hop_limit", "traffic_class", "flow_label")}


PATIENT = Path()


def steps_to(qp, peer, path=PATIENT):
    """The attributes that take `qp` to each state, on its way to `peer`."""
    return path.steps(qp, peer.endpoint.node.address(path.ip), peer.number)


def aim(qp, peer, path=PATIENT, until=State.RTS):
    """Takes `qp` from RESET to the state `until`, with `peer` as its other end."""
    for state, attributes in steps_to(qp, peer, path).items():
        if state <= until:
            qp.modify(state, **attributes)
    if qp.transport == UD:
        ah = qp.endpoint.ah(peer.endpoint.node.address(path.ip), **path.marks())
        qp.partner = Destination(ah, peer.number, QKEY)


def join(near, far, path=PATIENT):
    """Makes two new QPs ready to send to each other, and returns them."""
    aim(near, far, path)
    aim(far, near, path)
    return near, far


def connect(a, b, transport=RC, path=PATIENT, **options):
    """A new QP on each endpoint, joined."""
    return join(a.qp(transport, **options), b.qp(transport, **options), path)


def carries_data(near, far):
    """Whether a message now gets from one QP to the other."""
    header = far.transport.header
    source, target = near.endpoint.noise(200), far.endpoint.zeroes(header + 200)
    far.receive(target, id=0xC0DE)
    near.run(send(source))
    return far.received().id == 0xC0DE and target.part(header).holds(source)
