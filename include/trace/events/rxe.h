/* SPDX-License-Identifier: GPL-2.0 */
/* The driver's tracepoints. The driver declares them for Rust in its trace.rs. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rxe

#if !defined(_TRACE_RXE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_RXE_H

#include <linux/tracepoint.h>

/* A run of packets with one opcode and one size, whose PSNs count up. */
DECLARE_EVENT_CLASS(rxe_packets,
	TP_PROTO(u32 qpn, u8 opcode, u32 psn, u32 payload, u32 count),
	TP_ARGS(qpn, opcode, psn, payload, count),
	TP_STRUCT__entry(
		__field(u32, qpn)
		__field(u32, psn)
		__field(u32, payload)
		__field(u32, count)
		__field(u8, opcode)
	),
	TP_fast_assign(
		__entry->qpn = qpn;
		__entry->psn = psn;
		__entry->payload = payload;
		__entry->count = count;
		__entry->opcode = opcode;
	),
	TP_printk("qpn=%u opcode=0x%02x psn=%u payload=%u count=%u",
		  __entry->qpn, __entry->opcode, __entry->psn, __entry->payload,
		  __entry->count)
);

DEFINE_EVENT(rxe_packets, rxe_tx,
	TP_PROTO(u32 qpn, u8 opcode, u32 psn, u32 payload, u32 count),
	TP_ARGS(qpn, opcode, psn, payload, count)
);

DEFINE_EVENT(rxe_packets, rxe_rx,
	TP_PROTO(u32 qpn, u8 opcode, u32 psn, u32 payload, u32 count),
	TP_ARGS(qpn, opcode, psn, payload, count)
);

TRACE_EVENT(rxe_drop,
	TP_PROTO(u32 qpn, const char *reason, u64 count),
	TP_ARGS(qpn, reason, count),
	TP_STRUCT__entry(
		__field(u64, count)
		__field(u32, qpn)
		__string(reason, reason)
	),
	TP_fast_assign(
		__entry->count = count;
		__entry->qpn = qpn;
		__assign_str(reason);
	),
	TP_printk("qpn=%u reason=%s count=%llu", __entry->qpn,
		  __get_str(reason), __entry->count)
);

TRACE_EVENT(rxe_retransmit,
	TP_PROTO(u32 qpn, const char *reason, u32 psn, u32 outstanding),
	TP_ARGS(qpn, reason, psn, outstanding),
	TP_STRUCT__entry(
		__field(u32, qpn)
		__field(u32, psn)
		__field(u32, outstanding)
		__string(reason, reason)
	),
	TP_fast_assign(
		__entry->qpn = qpn;
		__entry->psn = psn;
		__entry->outstanding = outstanding;
		__assign_str(reason);
	),
	TP_printk("qpn=%u reason=%s psn=%u outstanding=%u", __entry->qpn,
		  __get_str(reason), __entry->psn, __entry->outstanding)
);

TRACE_EVENT(rxe_window,
	TP_PROTO(u32 qpn, u32 window, u64 rtt_ns),
	TP_ARGS(qpn, window, rtt_ns),
	TP_STRUCT__entry(
		__field(u32, qpn)
		__field(u32, window)
		__field(u64, rtt_ns)
	),
	TP_fast_assign(
		__entry->qpn = qpn;
		__entry->window = window;
		__entry->rtt_ns = rtt_ns;
	),
	TP_printk("qpn=%u window=%u rtt_ns=%llu", __entry->qpn, __entry->window,
		  __entry->rtt_ns)
);

TRACE_EVENT(rxe_qp_state,
	TP_PROTO(u32 qpn, const char *from, const char *to),
	TP_ARGS(qpn, from, to),
	TP_STRUCT__entry(
		__field(u32, qpn)
		__string(from, from)
		__string(to, to)
	),
	TP_fast_assign(
		__entry->qpn = qpn;
		__assign_str(from);
		__assign_str(to);
	),
	TP_printk("qpn=%u from=%s to=%s", __entry->qpn, __get_str(from),
		  __get_str(to))
);

TRACE_EVENT(rxe_completion,
	TP_PROTO(u32 qpn, u64 wr_id, u32 opcode, u8 status, u32 length),
	TP_ARGS(qpn, wr_id, opcode, status, length),
	TP_STRUCT__entry(
		__field(u64, wr_id)
		__field(u32, qpn)
		__field(u32, opcode)
		__field(u32, length)
		__field(u8, status)
	),
	TP_fast_assign(
		__entry->wr_id = wr_id;
		__entry->qpn = qpn;
		__entry->opcode = opcode;
		__entry->length = length;
		__entry->status = status;
	),
	TP_printk("qpn=%u wr_id=%llu opcode=%u status=%u length=%u",
		  __entry->qpn, __entry->wr_id, __entry->opcode,
		  __entry->status, __entry->length)
);

#endif

#include <trace/define_trace.h>
