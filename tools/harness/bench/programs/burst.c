// SPDX-License-Identifier: GPL-2.0
/* Times bursts of WRITEs, until their data is there. `Burst` in workloads.py has the settings. */
#include <stdio.h>

#include "common.h"
#include "ends.h"

/* No request here needs a receive. */
#define ANY_RNR_TIMER 12
/* Enough for slow start to end. */
#define WARM_ROUNDS 4

static struct ibv_qp *qp;
static int depth;
static double end;

static void fail(const char *reason)
{
	printf("{\"failure\": \"%s\"}\n", reason);
	exit(0);
}

static volatile uint64_t *last_word(struct ibv_sge buffer)
{
	return (uint64_t *)(buffer.addr + buffer.length) - 1;
}

/* Asks for only as many completions as it takes to free the send queue. */
static void post(int slot)
{
	static uint64_t serial;
	struct ibv_sge local = buffer(&near, slot);
	struct ibv_send_wr *bad, request = {
		.sg_list = &local, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE,
		.send_flags = ++serial % (depth / 4) ? 0 : IBV_SEND_SIGNALED,
		.wr.rdma = { buffer(&far, slot).addr, far.mr->rkey },
	};

	*last_word(local) = serial;
	MUST(!ibv_post_send(qp, &request, &bad));
}

/* Returns the seconds from the first post until the data of the last has arrived. */
static double burst(int posts, double pause)
{
	double start = now(), took;
	struct ibv_wc wc;

	for (int slot = 0; slot < posts; slot++)
		post(slot);
	while (*last_word(buffer(&far, posts - 1)) != *last_word(buffer(&near, posts - 1))) {
		if (now() > end)
			fail("A burst did not arrive");
	}
	took = now() - start;

	for (int slot = 0; slot < posts; slot++) {
		if (!same_data(buffer(&near, slot), buffer(&far, slot)))
			fail("wrong data");
	}
	while (ibv_poll_cq(near.cq, 1, &wc)) {
		if (wc.status != IBV_WC_SUCCESS)
			fail(ibv_wc_status_str(wc.status));
	}
	for (double until = now() + pause; now() < until;)
		;
	return took;
}

static int ascending(const void *one, const void *other)
{
	double difference = *(const double *)one - *(const double *)other;

	return (difference > 0) - (difference < 0);
}

int main(void)
{
	int posts = setting("POSTS"), before = setting("BEFORE"), rounds = setting("ROUNDS");
	double pause = setting("PAUSE"), times[rounds];
	struct ibv_qp *responder;

	load_all_code();
	impair_path();
	depth = setting("DEPTH");
	open_ends(posts > before ? posts : before, setting("SIZE"));
	qp = create_selective_qp(&near, depth);
	responder = create_qp(&far, 1, NULL);
	connect_qp(qp, responder, ANY_RNR_TIMER);
	connect_qp(responder, qp, ANY_RNR_TIMER);

	end = now() + setting("SECONDS");
	for (int round = -WARM_ROUNDS; round < rounds; round++) {
		if (before)
			burst(before, pause);
		times[round < 0 ? 0 : round] = burst(posts, pause);
	}
	qsort(times, rounds, sizeof(*times), ascending);
	printf("{\"duration\": %f, \"ninth_decile\": %f, \"longest\": %f}\n",
	       times[rounds / 2] * 1e6, times[rounds * 9 / 10] * 1e6, times[rounds - 1] * 1e6);
	return 0;
}
