// SPDX-License-Identifier: GPL-2.0
/* Clients that outrun a server with an SRQ. `Storm` in workloads.py describes the settings. */
#include <stdio.h>

#include "common.h"
#include "ends.h"

/* How many buffers each client has. */
static int ring;
static struct client {
	struct ibv_qp *qp;
	/* The number of the server's QP for this client. */
	uint32_t server_qpn;
	long posted, served;
} *clients;

static void spin(long turns)
{
	for (volatile long turn = 0; turn < turns; turn++)
		;
}

/* The server's work is a number of turns, so that it stands still while the driver has the CPU. */
static long turns_in(double seconds)
{
	const long sample = 1000000;
	double start = now();

	spin(sample);
	return sample * seconds / (now() - start);
}

/*
 * The buffer of a client's nth message. A send can complete before the server has looked at it,
 * so a buffer rests until the SRQ cannot hold its message any more.
 */
static struct ibv_sge source(const struct client *client, long nth)
{
	return buffer(&near, (client - clients) * ring + nth % ring);
}

static void post_send(struct client *client)
{
	struct ibv_sge sge = source(client, client->posted++);
	struct ibv_send_wr *bad, request = {
		.wr_id = client - clients, .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND,
	};

	stamp(sge);
	MUST(!ibv_post_send(client->qp, &request, &bad));
}

static void post_receive(struct ibv_srq *srq, int slot)
{
	struct ibv_sge sge = buffer(&far, slot);
	struct ibv_recv_wr *bad, request = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 };

	MUST(!ibv_post_srq_recv(srq, &request, &bad));
}

/* Whether a receive holds the next message of its client. */
static bool is_next(const struct ibv_wc *wc, int count)
{
	for (struct client *client = clients; client < clients + count; client++) {
		if (client->server_qpn == wc->qp_num)
			return same_data(source(client, client->served++),
					 buffer(&far, wc->wr_id));
	}
	return false;
}

int main(void)
{
	int count = setting("CLIENTS"), depth = setting("DEPTH"), receives = setting("RECEIVES");
	long work, served = 0;
	struct ibv_srq_init_attr srq_attr = { .attr = { .max_wr = receives, .max_sge = 1 } };
	const char *failure = NULL;
	struct ibv_srq *srq;
	struct ibv_wc wc;

	load_all_code();
	work = turns_in(setting("WORK"));
	ring = depth + receives;
	impair_path();
	open_ends(count * ring, setting("SIZE"));
	MUST(srq = ibv_create_srq(far.pd, &srq_attr));
	MUST(clients = calloc(count, sizeof(*clients)));
	for (struct client *client = clients; client < clients + count; client++) {
		struct ibv_qp *server = create_qp(&far, 1, srq);

		client->qp = create_qp(&near, depth, NULL);
		client->server_qpn = server->qp_num;
		connect_qp(client->qp, server, setting("MIN_RNR_TIMER"));
		connect_qp(server, client->qp, setting("MIN_RNR_TIMER"));
	}
	for (int slot = 0; slot < receives; slot++)
		post_receive(srq, slot);

	double start = now(), end = start + setting("SECONDS");

	for (int i = 0; i < count * depth && now() < end; i++)
		post_send(&clients[i % count]);
	while (!failure && next_completion(&wc, end)) {
		if (wc.status != IBV_WC_SUCCESS) {
			failure = ibv_wc_status_str(wc.status);
		} else if (wc.opcode == IBV_WC_SEND) {
			post_send(&clients[wc.wr_id]);
		} else if (is_next(&wc, count)) {
			spin(work);
			served++;
			post_receive(srq, wc.wr_id);
		} else {
			failure = "wrong data";
		}
	}

	printf("{\"rate\": %f", served / (now() - start));
	if (failure)
		printf(", \"failure\": \"a QP died: %s\"", failure);
	puts("}");
	return 0;
}
