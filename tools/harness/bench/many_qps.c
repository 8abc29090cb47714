// SPDX-License-Identifier: GPL-2.0
/*
 * Prints how many small READs a second two devices do, when each goes over another connection.
 * perftest scans all its QPs at each step, and so would mostly measure itself.
 *
 *   many_qps DEVICE GID-INDEX DEVICE GID-INDEX QPS SIZE MESSAGES
 */
#include <errno.h>
#include <error.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define OUTSTANDING 16
#define MUST(condition) ((condition) ? (void)0 : error(1, errno, "%s", #condition))

struct end {
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct ibv_qp **qps;
	union ibv_gid gid;
	int gid_index;
};

static struct end open_end(const char *name, int gid_index, int qps, int size)
{
	struct ibv_device **device = ibv_get_device_list(NULL);
	struct end end = { .gid_index = gid_index, .qps = calloc(qps, sizeof(*end.qps)) };
	struct ibv_context *context;
	struct ibv_pd *pd;

	while (*device && strcmp(ibv_get_device_name(*device), name))
		device++;
	MUST(*device && (context = ibv_open_device(*device)) && (pd = ibv_alloc_pd(context)));
	MUST(!ibv_query_gid(context, 1, gid_index, &end.gid));
	MUST(end.channel = ibv_create_comp_channel(context));
	MUST(end.cq = ibv_create_cq(context, OUTSTANDING, NULL, end.channel, 0));
	MUST(end.mr = ibv_reg_mr(pd, calloc(size, 1), size,
				 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ));
	for (int i = 0; i < qps; i++) {
		struct ibv_qp_init_attr init = {
			.send_cq = end.cq, .recv_cq = end.cq, .cap = { 2, 1, 1, 1 },
			.qp_type = IBV_QPT_RC, .sq_sig_all = 1,
		};

		MUST(end.qps[i] = ibv_create_qp(pd, &init));
	}
	return end;
}

static void aim(struct end *near, struct end *far, int i)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = IBV_ACCESS_REMOTE_READ,
		.path_mtu = IBV_MTU_1024, .dest_qp_num = far->qps[i]->qp_num,
		.max_rd_atomic = 2, .max_dest_rd_atomic = 2, .timeout = 14, .retry_cnt = 7,
		.ah_attr = {
			.grh = { .dgid = far->gid, .sgid_index = near->gid_index, .hop_limit = 1 },
			.is_global = 1, .port_num = 1,
		},
	};

	MUST(!ibv_modify_qp(near->qps[i], &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			    IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	MUST(!ibv_modify_qp(near->qps[i], &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
			    IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
			    IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(near->qps[i], &attr, IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			    IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

/* Sleeps until there are completions, and returns how many. */
static int collect(struct end *end)
{
	struct ibv_wc done[OUTSTANDING];
	struct ibv_cq *cq;
	void *unused;
	int count;

	for (int armed = 0; !(count = ibv_poll_cq(end->cq, OUTSTANDING, done)); armed = !armed) {
		MUST(!(armed ? ibv_get_cq_event(end->channel, &cq, &unused) :
			       ibv_req_notify_cq(end->cq, 0)));
	}
	MUST(count > 0);
	for (int i = 0; i < count; i++)
		MUST(done[i].status == IBV_WC_SUCCESS);
	return count;
}

static void read_in_turn(struct end *near, struct end *far, int qps, int messages)
{
	struct ibv_sge sge = { (uintptr_t)near->mr->addr, near->mr->length, near->mr->lkey };
	struct ibv_send_wr *bad, request = {
		.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_RDMA_READ,
		.wr.rdma = { (uintptr_t)far->mr->addr, far->mr->rkey },
	};

	for (int posted = 0, done = 0; done < messages; done += collect(near)) {
		for (; posted < messages && posted - done < OUTSTANDING; posted++)
			MUST(!ibv_post_send(near->qps[posted % qps], &request, &bad));
	}
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int argc, char **argv)
{
	MUST(argc == 8);
	int qps = atoi(argv[5]), size = atoi(argv[6]), messages = atoi(argv[7]);
	struct end a = open_end(argv[1], atoi(argv[2]), qps, size);
	struct end b = open_end(argv[3], atoi(argv[4]), qps, size);

	for (int i = 0; i < qps; i++) {
		aim(&a, &b, i);
		aim(&b, &a, i);
	}
	/* Each connection has been used before the clock starts. */
	read_in_turn(&a, &b, qps, qps);

	double start = now();

	read_in_turn(&a, &b, qps, messages);
	printf("%f\n", messages / (now() - start));
	return 0;
}
