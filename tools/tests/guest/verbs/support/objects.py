# SPDX-License-Identifier: GPL-2.0
"""What verbs objects have in common, and those that have no queue."""

from ctypes import byref

from verbs.support import libibverbs as c
from verbs.support.constants import Access, Flag
from verbs.support.libibverbs import check, lib, made
from verbs.support.requests import bind, bind_info


class Object:
    """A verbs object. Its endpoint destroys it, unless the test does."""

    #: Objects are destroyed by rising rank, so that none is still in use.
    rank = 0

    def __init__(self, endpoint, pointer, destructor):
        self.endpoint = endpoint
        self.pointer = made(pointer)
        self._destructor = destructor
        endpoint.objects.append(self)

    def destroy(self):
        check(self._destructor(self.pointer))
        self.endpoint.objects.remove(self)


class Pd(Object):
    rank = 5

    def __init__(self, endpoint):
        super().__init__(endpoint, lib.ibv_alloc_pd(endpoint.pointer), lib.ibv_dealloc_pd)
        self.handle = c.Pd.from_address(self.pointer).handle


class Mr(Object):
    rank = 2

    def __init__(self, pd, span, access):
        pointer = lib.ibv_reg_mr_iova2(pd.pointer, span.address, span.size, span.iova, access)
        super().__init__(pd.endpoint, pointer, lib.ibv_dereg_mr)
        keys = c.Mr.from_address(self.pointer)
        self.span = span.but(lkey=keys.lkey, rkey=keys.rkey, mr=self)


class Ah(Object):
    rank = 2

    def __init__(self, endpoint, pointer):
        super().__init__(endpoint, pointer, lib.ibv_destroy_ah)


class Window(Object):
    """A memory window, of type 1 or 2."""

    def __init__(self, pd, kind):
        context = pd.endpoint.context
        super().__init__(pd.endpoint, context.alloc_mw(pd.pointer, kind), context.dealloc_mw)
        self.kind = kind
        self._c = c.Mw.from_address(self.pointer)

    @property
    def rkey(self):
        return self._c.rkey

    def next_key(self):
        return self._c.rkey & ~0xFF | (self._c.rkey + 1) & 0xFF

    def post_bind(self, qp, span, access=Access.REMOTE):
        """Starts a bind in the way of this window's type; returns `span` with the new key."""
        key = self.next_key()
        if self.kind == 1:
            request = c.MwBind(0, Flag.SIGNALED, bind_info(span, access))
            check(self.endpoint.context.bind_mw(qp.pointer, self.pointer, byref(request)))
        else:
            qp.post(bind(self, key, span, access))
            self._c.rkey = key
        return span.but(rkey=key)

    def bind(self, qp, span, access=Access.REMOTE):
        """As `post_bind`, and waits for success."""
        view = self.post_bind(qp, span, access)
        qp.send_cq.successes(1)
        return view
