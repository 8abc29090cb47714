# SPDX-License-Identifier: GPL-2.0
"""Queue pairs and shared receive queues."""

import re
from ctypes import addressof, byref, c_void_p

from verbs.support import libibverbs as c
from verbs.support.constants import RC, UC, UD, State
from verbs.support.cq import Cq
from verbs.support.device import gid
from verbs.support.libibverbs import check, lib
from verbs.support.objects import Object
from verbs.support.requests import Chain, build, sge_list
from verbs.support.waiting import eventually

# Every `IBV_QP_EX_WITH_*` that the provider accepts.
_SEND_OPERATIONS = {RC: 0x1BFF, UC: 0x30F, UD: 0xC}
_HAS_PD_AND_SEND_OPERATIONS = 0x41
_SRQ_MAX_WR, _SRQ_LIMIT = 1, 2


def _post_receive(post, queue, spans, id):
    sges = sge_list(spans)
    check(post(queue, byref(c.RecvWr(id, None, addressof(sges), len(sges))), byref(c_void_p())))


class Srq(Object):
    rank = 2

    def __init__(self, pd, depth=32, sges=1):
        attributes = c.SrqInitAttr(attr=(depth, sges))
        pointer = lib.ibv_create_srq(pd.pointer, byref(attributes))
        super().__init__(pd.endpoint, pointer, lib.ibv_destroy_srq)
        self.granted = attributes.attr

    def receive(self, *spans, id=0):
        _post_receive(self.endpoint.context.post_srq_recv, self.pointer, spans, id)

    def query(self):
        attributes = c.SrqAttr()
        check(lib.ibv_query_srq(self.pointer, byref(attributes)))
        return attributes

    def resize(self, depth):
        check(lib.ibv_modify_srq(self.pointer, byref(c.SrqAttr(max_wr=depth)), _SRQ_MAX_WR))

    def arm(self, limit):
        check(lib.ibv_modify_srq(self.pointer, byref(c.SrqAttr(srq_limit=limit)), _SRQ_LIMIT))


class Qp(Object):
    """A QP, by default with two CQs of its own. An `extended` one posts with `ibv_wr_*`."""

    rank = 1

    def __init__(
        self,
        pd,
        transport=RC,
        *,
        depth=32,
        receive_depth=None,
        sges=1,
        receive_sges=None,
        inline=0,
        send_cq=None,
        receive_cq=None,
        srq=None,
        signal_all=False,
        extended=False,
    ):
        endpoint = pd.endpoint
        self.transport, self.extended = transport, extended
        self.send_cq = send_cq or Cq(endpoint)
        self.receive_cq = receive_cq or Cq(endpoint)
        #: Where a UD QP sends by default.
        self.partner = None
        self._groups = []
        #: The capabilities that the device gave, which may exceed those asked for.
        self.granted = attributes = c.QpInitAttr(
            send_cq=self.send_cq.pointer,
            recv_cq=self.receive_cq.pointer,
            srq=srq and srq.pointer,
            max_send_wr=depth,
            max_recv_wr=depth if receive_depth is None else receive_depth,
            max_send_sge=sges,
            max_recv_sge=sges if receive_sges is None else receive_sges,
            max_inline_data=inline,
            qp_type=transport,
            sq_sig_all=signal_all,
        )
        if extended:
            attributes.comp_mask, attributes.pd = _HAS_PD_AND_SEND_OPERATIONS, pd.pointer
            attributes.send_ops_flags = _SEND_OPERATIONS[transport]
            pointer = endpoint.extension.create_qp_ex(endpoint.pointer, byref(attributes))
        else:
            pointer = lib.ibv_create_qp(pd.pointer, byref(attributes))
        super().__init__(endpoint, pointer, lib.ibv_destroy_qp)
        self._c = c.Qp.from_address(self.pointer)
        self.number, self.handle = self._c.qp_num, self._c.handle

    def modify(self, state=None, **attributes):
        if state is not None:
            attributes["state"] = state
        mask = sum(1 << c.QP_ATTR_BITS[name] for name in attributes)
        check(lib.ibv_modify_qp(self.pointer, byref(c.QpAttr(**attributes)), mask))

    def query(self):
        attributes, everything = c.QpAttr(), (1 << 21) - 1
        check(lib.ibv_query_qp(self.pointer, byref(attributes), everything, byref(c.QpInitAttr())))
        return attributes

    def state(self):
        return State(self.query().state)

    def shown(self):
        """The names and values in its line of `rdma -dd resource show qp`."""
        node = self.endpoint.node
        query = ["resource", "show", "qp", "link", f"{node.device}/1", "lqpn", self.number]
        return dict(re.findall(r"(?:drv_)?(\S+) (\S+)", node.run("rdma", "-dd", *query)))

    def reaches(self, state):
        """Waits for a state that the QP enters by itself."""
        return eventually(lambda: self.state() == state, f"the state {state.name}", 5)

    def post(self, *requests):
        if not self.extended:
            self.post_chain(Chain(requests, self.partner))
            return
        self._c.start(self.pointer)
        for request in requests:
            build(self._c, request, self.partner)
        check(self._c.complete(self.pointer))

    def post_chain(self, chain):
        check(self.endpoint.context.post_send(self.pointer, chain.head, byref(c_void_p())))

    def run(self, *requests, timeout=15):
        """Posts signalled requests, which must succeed, and returns the last completion."""
        self.post(*requests)
        return self.send_cq.successes(len(requests), timeout)[-1]

    def attempt(self, request):
        """Posts a request and returns its status."""
        self.post(request)
        return self.send_cq.next().status

    def receive(self, *spans, id=0):
        _post_receive(self.endpoint.context.post_recv, self.pointer, spans, id)

    def received(self):
        """The next receive completion, which must be good."""
        return self.receive_cq.successes(1)[0]

    def attach(self, group):
        check(lib.ibv_attach_mcast(self.pointer, gid(group), 0))
        if group not in self._groups:
            self._groups.append(group)

    def detach(self, group):
        check(lib.ibv_detach_mcast(self.pointer, gid(group), 0))
        self._groups.remove(group)

    def destroy(self):
        for group in self._groups.copy():
            self.detach(group)
        super().destroy()
