/* SPDX-License-Identifier: GPL-2.0 */
/* What bindgen reads. The file `parameters` says which parts it keeps. */

#include <linux/cpumask.h>
#include <linux/crc32.h>
#include <linux/ethtool.h>
#include <linux/igmp.h>
#include <linux/netfilter.h>
#include <linux/random.h>
#include <linux/rtnetlink.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>
#include <rdma/rdma_netlink.h>

/*
 * By convention a driver adds its own headers here, so that bindgen runs once:
 * its tracepoints, and the ABI with userspace, against which it asserts its
 * structures. The code of rdma_kernel names nothing from them.
 */
#include <trace/events/rxe.h>
#include <uapi/rdma/rdma_user_rxe.h>
#include <uapi/rdma/rxedv_user_ioctl.h>

#include "../helpers/base.c"
#include "../helpers/net.c"
#include "../helpers/rdma.c"
#include "../helpers/simd.c"

/* Macros that bindgen cannot evaluate. */
const gfp_t RDMA_HELPER_GFP_PACKET = GFP_ATOMIC | __GFP_NOWARN;
const gfp_t RDMA_HELPER_GFP_PAGES = GFP_ATOMIC | __GFP_NOWARN | __GFP_NOMEMALLOC |
				    __GFP_COMP | __GFP_ZERO;
const gfp_t RDMA_HELPER_XA_FLAGS = XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT | XA_FLAGS_LOCK_IRQ;
const gfp_t RDMA_HELPER_XA_PLAIN_FLAGS = XA_FLAGS_ACCOUNT | XA_FLAGS_LOCK_IRQ;
const size_t RDMA_HELPER_LINK_HEADROOM = LL_MAX_HEADER;
const xa_mark_t RDMA_HELPER_XA_PRESENT = XA_PRESENT;
const xa_mark_t RDMA_HELPER_XA_MARK = XA_MARK_1;
