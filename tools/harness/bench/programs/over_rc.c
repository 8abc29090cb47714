// SPDX-License-Identifier: GPL-2.0
/* Carries messages as RDMA WRITEs or READs, and verifies the data of each. */
#include "common.h"
#include "ends.h"
#include "transport.h"

/* No request here needs a receive. */
#define ANY_RNR_TIMER 12

static struct load load;
static struct connection {
	struct ibv_qp *requester, *responder;
	long posted;
} *connections;

void transport_open(struct load wanted)
{
	load = wanted;
	open_ends(load.connections * load.depth, load.size);
	MUST(connections = calloc(load.connections, sizeof(*connections)));
	for (struct connection *c = connections; c < connections + load.connections; c++) {
		c->requester = create_qp(&near, load.depth, NULL);
		c->responder = create_qp(&far, 1, NULL);
		connect_qp(c->requester, c->responder, ANY_RNR_TIMER);
	}
}

void transport_make_ready(int connection)
{
	struct connection *c = &connections[connection];

	connect_qp(c->responder, c->requester, ANY_RNR_TIMER);
}

void transport_post(int connection)
{
	struct connection *c = &connections[connection];
	int slot = connection * load.depth + c->posted++ % load.depth;
	struct ibv_sge local = buffer(&near, slot), remote = buffer(&far, slot);
	struct ibv_send_wr *bad, request = {
		.wr_id = slot, .sg_list = &local, .num_sge = 1,
		.opcode = load.read ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
		.wr.rdma = { remote.addr, far.mr->rkey },
	};

	stamp(load.read ? remote : local);
	MUST(!ibv_post_send(c->requester, &request, &bad));
}

bool transport_next(struct completion *completion, double until)
{
	struct ibv_wc wc;

	if (!next_completion(&wc, until))
		return false;
	*completion = (struct completion){ .connection = wc.wr_id / load.depth };
	if (wc.status != IBV_WC_SUCCESS)
		completion->error = ibv_wc_status_str(wc.status);
	else if (!same_data(buffer(&near, wc.wr_id), buffer(&far, wc.wr_id)))
		completion->error = "wrong data";
	return true;
}
