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
	/* Request: struct rxedv_inject_request */
	RXEDV_METHOD_DEVICE_INJECT,
	/* Request: struct rxedv_target */
	RXEDV_METHOD_DEVICE_CLEAR,
	/* Request: the __u32 ID of the last rule, or 0. Response: struct rxedv_rule */
	RXEDV_METHOD_DEVICE_NEXT_RULE,
	/* Request: struct rxedv_failure_request. Response: struct rxedv_failure */
	RXEDV_METHOD_DEVICE_NEXT_FAILURE,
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

/* Faults on demand. rxedv(1) describes each. */

enum rxedv_target_kind {
	/* Its number is 0. */
	RXEDV_TARGET_DEVICE,
	/* Its number is a PID in the caller's namespace, or 0 for the caller. */
	RXEDV_TARGET_PROCESS,
	/* Its number is a qp_num. */
	RXEDV_TARGET_QP,
};

struct rxedv_target {
	__u32 kind;
	__u32 number;
};

enum rxedv_fault_kind {
	/* These strike packets. */
	RXEDV_FAULT_DROP = 1,
	RXEDV_FAULT_DUPLICATE,
	RXEDV_FAULT_CORRUPT,
	RXEDV_FAULT_REORDER,
	RXEDV_FAULT_DELAY,
	/* These strike the requests of RC QPs. */
	RXEDV_FAULT_RNR,
	RXEDV_FAULT_REMOTE_ACCESS,
	RXEDV_FAULT_INVALID_REQUEST,
	RXEDV_FAULT_REMOTE_OPERATION,
	/* These strike at successful completions or, but for the overrun, at once. */
	RXEDV_FAULT_QP_FATAL,
	RXEDV_FAULT_CQ_OVERRUN,
	RXEDV_FAULT_PORT_DOWN,
	RXEDV_FAULT_DEVICE_FATAL,
	/* This strikes new objects. */
	RXEDV_FAULT_NO_MEMORY,
	/* This strikes all send WQEs. */
	RXEDV_FAULT_LATE_FETCH,
};

enum rxedv_when {
	/* The amount is 0. */
	RXEDV_WHEN_AT_ONCE,
	/* The amount is in millionths. */
	RXEDV_WHEN_SHARE,
	/* The amount is N, and 1 is the next. */
	RXEDV_WHEN_NTH,
};

enum rxedv_fault_directions {
	RXEDV_WHICH_SENT = 1 << 0,
	RXEDV_WHICH_RECEIVED = 1 << 1,
};

enum rxedv_fault_objects {
	RXEDV_OBJECT_PD = 1 << 0,
	RXEDV_OBJECT_AH = 1 << 1,
	RXEDV_OBJECT_CQ = 1 << 2,
	RXEDV_OBJECT_SRQ = 1 << 3,
	RXEDV_OBJECT_QP = 1 << 4,
	RXEDV_OBJECT_MR = 1 << 5,
	RXEDV_OBJECT_MW = 1 << 6,
	RXEDV_OBJECT_ALL = (1 << 7) - 1,
};

struct rxedv_fault {
	/* An enum rxedv_fault_kind, or 0 for none */
	__u32 kind;
	/* The directions of packets and requests, the kinds of new objects, or 0 */
	__u32 which;
	/* An enum rxedv_when */
	__u32 when;
	__u32 amount;
	/*
	 * How long a packet or a WQE is held back, up to 10 s. For the port and
	 * the device, how long the fault lasts, or 0 until it is cleared.
	 */
	__aligned_u64 time_ns;
};

/* Each fault becomes a rule. */
struct rxedv_inject_request {
	struct rxedv_target target;
	__aligned_u64 seed;
	struct rxedv_fault faults[16];
};

enum rxedv_rule_flags {
	/* It will have no more effect. */
	RXEDV_RULE_OVER = 1 << 0,
};

struct rxedv_rule {
	/* 0 if there are no more rules */
	__u32 id;
	__u32 flags;
	struct rxedv_target target;
	__aligned_u64 seed;
	/* How often it could have struck, and how often it has */
	__aligned_u64 occasions;
	__aligned_u64 hits;
	struct rxedv_fault fault;
};

/* Recent failures. rxedv_next_failure(3) describes them. */

enum rxedv_failure_flags {
	/* Only those of the calling process */
	RXEDV_FAILURE_OWN = 1 << 0,
};

struct rxedv_failure_request {
	/* The sequence of the last failure, or 0 */
	__aligned_u64 after;
	__u32 flags;
	__u32 reserved;
};

struct rxedv_failure {
	/* 0 if there are no more failures */
	__aligned_u64 sequence;
	/* Since 1970 */
	__aligned_u64 time_ns;
	/* Those of its completion. Without one, the status is 0. */
	__aligned_u64 wr_id;
	__u32 status;
	/* The errno of a verb, or 0 */
	__u32 error;
	/* 0 where there is none */
	__u32 qp_num;
	__u32 pid;
	/* Each of these ends with a zero. */
	char process[16];
	char rule[32];
	char message[416];
};

#endif
