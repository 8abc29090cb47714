/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The methods that the Rust rxe driver adds to RDMA_VERBS_IOCTL, with driver
 * ID RDMA_DRIVER_RXE. Programs normally reach them through librxedv.
 *
 * The interface grows by new methods, new flags, and new members at the end of
 * a structure, for which zero is the old behaviour. A request or a response
 * may be shorter or longer than the driver's idea of it:
 *
 * - What a request lacks is taken as zero. If it has more, that must be zero,
 *   or the method fails with EOPNOTSUPP.
 * - A response is cut to the length of its attribute, or padded with zeros.
 *
 * A driver that lacks a method fails with EPROTONOSUPPORT.
 */
#ifndef RXEDV_USER_IOCTL_H
#define RXEDV_USER_IOCTL_H

#include <linux/types.h>

/* Each method has those of these attributes that it needs, and no others. */
enum rxedv_attrs {
	RXEDV_ATTR_HANDLE = 0x1000,
	RXEDV_ATTR_REQUEST,
	RXEDV_ATTR_RESPONSE,
};

/* Of UVERBS_OBJECT_DEVICE */
enum rxedv_device_methods {
	/* Response: struct rxedv_device_response */
	RXEDV_METHOD_DEVICE_QUERY = 0x1000,
};

/* Of UVERBS_OBJECT_PD */
enum rxedv_pd_methods {
	/* Response: struct rxedv_pd_response */
	RXEDV_METHOD_PD_QUERY = 0x1000,
	/* Request: struct rxedv_engines */
	RXEDV_METHOD_PD_SET_ENGINES,
	/* Request: struct rxedv_placement_request */
	RXEDV_METHOD_PD_SET_PLACEMENT,
};

/* Of UVERBS_OBJECT_QP */
enum rxedv_qp_methods {
	/* Response: struct rxedv_qp_response */
	RXEDV_METHOD_QP_QUERY = 0x1000,
};

enum rxedv_placement_flags {
	/* The ring is on the NUMA node of the QP's engine. */
	RXEDV_PLACE_ENABLE = 1 << 0,
	/* The doorbell call sends, instead of handing over to the engine. */
	RXEDV_PLACE_EXPRESS = 1 << 1,
	/* Creating a QP fails where it would have to fall back. */
	RXEDV_PLACE_REQUIRE = 1 << 2,
};

enum rxedv_queue {
	RXEDV_QUEUE_SEND,
	RXEDV_QUEUE_RECEIVE,
};

/* Bit n % 64 of word n / 64 stands for the engine of CPU n. */
struct rxedv_engines {
	__aligned_u64 words[16];
};

struct rxedv_device_response {
	struct rxedv_engines engines;
	/* Masks of enum ibv_pci_atomic_op_size */
	__u16 fetch_add;
	__u16 swap;
	__u16 compare_swap;
	__u16 reserved;
};

struct rxedv_pd_response {
	struct rxedv_engines engines;
	__u32 sq_flags;
	__u32 rq_flags;
};

struct rxedv_placement_request {
	__u32 queue;
	__u32 flags;
};

/* An engine or a node is -1 where the QP or its ring has no single one. */
struct rxedv_qp_response {
	__s32 engine;
	__u32 sq_flags;
	__s32 sq_node;
	__u32 rq_flags;
	__s32 rq_node;
	__u32 reserved;
};

#endif
