// SPDX-License-Identifier: GPL-2.0
#include "ends.h"

#include <poll.h>
#include <string.h>

#include "common.h"

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)
#define PATH_MTU 1024
#define READS 16

struct end near, far;
static size_t buffer_size;

static struct end open_end(const char *name, int gid_index, int slots)
{
	struct ibv_device **device = ibv_get_device_list(NULL);
	struct end end = { .gid_index = gid_index };
	struct ibv_comp_channel *channel;
	struct ibv_context *context;
	struct ibv_port_attr port;

	while (*device && strcmp(ibv_get_device_name(*device), name))
		device++;
	MUST(*device && (context = ibv_open_device(*device)) && (end.pd = ibv_alloc_pd(context)));
	MUST(!ibv_query_gid(context, 1, gid_index, &end.gid));
	MUST(!ibv_query_port(context, 1, &port));
	end.mtu = port.active_mtu;
	MUST(channel = ibv_create_comp_channel(context));
	MUST(end.cq = ibv_create_cq(context, slots, NULL, channel, 0));
	MUST(!ibv_req_notify_cq(end.cq, 0));
	MUST(end.mr = ibv_reg_mr(end.pd, calloc(slots, buffer_size), slots * buffer_size, ACCESS));
	return end;
}

void open_ends(int slots, size_t size)
{
	buffer_size = size;
	near = open_end(text_setting("NEAR_DEVICE"), setting("NEAR_GID_INDEX"), slots);
	far = open_end(text_setting("FAR_DEVICE"), setting("FAR_GID_INDEX"), slots);
}

struct ibv_sge buffer(const struct end *end, int slot)
{
	uintptr_t address = (uintptr_t)end->mr->addr + slot * buffer_size;

	return (struct ibv_sge){ address, buffer_size, end->mr->lkey };
}

static struct ibv_qp *new_qp(const struct end *end, int depth, struct ibv_srq *srq, bool signal_all)
{
	struct ibv_qp_init_attr init = {
		.send_cq = end->cq, .recv_cq = end->cq, .srq = srq, .cap = { depth, 1, 1, 1 },
		.qp_type = IBV_QPT_RC, .sq_sig_all = signal_all,
	};
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = ACCESS,
	};
	struct ibv_qp *qp;

	MUST(qp = ibv_create_qp(end->pd, &init));
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			    IBV_QP_ACCESS_FLAGS));
	return qp;
}

struct ibv_qp *create_qp(const struct end *end, int depth, struct ibv_srq *srq)
{
	return new_qp(end, depth, srq, true);
}

struct ibv_qp *create_selective_qp(const struct end *end, int depth)
{
	return new_qp(end, depth, NULL, false);
}

void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer, int min_rnr_timer)
{
	const struct end *from = qp->pd == near.pd ? &near : &far;
	const struct end *to = from == &near ? &far : &near;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR, .path_mtu = from->mtu, .dest_qp_num = peer->qp_num,
		.max_rd_atomic = READS, .max_dest_rd_atomic = READS, .min_rnr_timer = min_rnr_timer,
		.timeout = setting("TIMEOUT"), .retry_cnt = 7, .rnr_retry = 7,
		.ah_attr = {
			.grh = { .dgid = to->gid, .sgid_index = from->gid_index, .hop_limit = 1 },
			.is_global = 1, .port_num = 1,
		},
	};

	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
			    IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
			    IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			    IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

/* Takes the event that `cq` has raised, and asks for the next. */
static void rearm(struct ibv_cq *cq)
{
	void *unused;

	MUST(!ibv_get_cq_event(cq->channel, &cq, &unused));
	ibv_ack_cq_events(cq, 1);
	MUST(!ibv_req_notify_cq(cq, 0));
}

bool next_completion(struct ibv_wc *wc, double until)
{
	struct ibv_cq *cqs[] = { near.cq, far.cq };
	struct pollfd events[] = { { near.cq->channel->fd, POLLIN }, { far.cq->channel->fd, POLLIN } };

	while (now() < until) {
		for (int i = 0; i < 2; i++) {
			int count = ibv_poll_cq(cqs[i], 1, wc);

			MUST(count >= 0);
			if (count)
				return true;
		}
		MUST(poll(events, 2, milliseconds_to(until)) >= 0);
		for (int i = 0; i < 2; i++) {
			if (events[i].revents)
				rearm(cqs[i]);
		}
	}
	return false;
}

void stamp(struct ibv_sge buffer)
{
	static uint64_t serial;

	for (size_t at = 0; at + sizeof(serial) <= buffer.length; at += PATH_MTU) {
		serial++;
		memcpy((char *)buffer.addr + at, &serial, sizeof(serial));
	}
}

bool same_data(struct ibv_sge one, struct ibv_sge other)
{
	return !memcmp((void *)one.addr, (void *)other.addr, one.length);
}
