// SPDX-License-Identifier: GPL-2.0
/*
 * A kernel client that does what no real one can be made to do at a chosen moment.
 *
 * Loading it plays one scene, and fails if a verb or a completion does. What it has observed is
 * left in its parameters.
 */

#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/module.h>
#include <linux/netdevice.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_verbs.h>

#define ENTRIES 200000
#define TICK_NS (500 * NSEC_PER_USEC)

static char *scene = "", *netdev = "";
static int gid_index;
module_param(scene, charp, 0);
module_param(netdev, charp, 0);
module_param(gid_index, int, 0);

/* Calls of the send CQ's handler, and those of them that were made within ib_modify_qp(). */
static int calls, calls_within_verb;
module_param(calls, int, 0444);
module_param(calls_within_verb, int, 0444);
/* How late a timer's interrupt has come at worst. */
static long worst_delay_ns;
module_param(worst_delay_ns, long, 0444);

static struct ib_device *device;
static struct ib_pd *pd;
static struct ib_cq *send_cq, *receive_cq;
static struct ib_srq *srq;
static struct ib_qp *near, *far;
static struct task_struct *modifying;
static struct hrtimer timer;
static DECLARE_COMPLETION(received);

#define TRY(call) do { int tried = (call); if (tried) return tried; } while (0)
#define MAKE(object, call) do {						\
	typeof(object) made = (call);					\
	TRY(PTR_ERR_OR_ZERO(made));					\
	(object) = made;						\
} while (0)

static void on_send(struct ib_cq *cq, void *context)
{
	calls++;
	calls_within_verb += in_task() && current == READ_ONCE(modifying);
}

static void on_receive(struct ib_cq *cq, void *context)
{
	complete(&received);
}

static enum hrtimer_restart on_tick(struct hrtimer *tick)
{
	long delay = ktime_sub(ktime_get(), hrtimer_get_expires(tick));

	worst_delay_ns = max(worst_delay_ns, delay);
	hrtimer_forward_now(tick, TICK_NS);
	return HRTIMER_RESTART;
}

static void start_ticking(void)
{
	hrtimer_setup(&timer, on_tick, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	hrtimer_start(&timer, TICK_NS, HRTIMER_MODE_REL);
}

static int connect_qp(struct ib_qp *qp, struct ib_qp *peer)
{
	struct ib_qp_attr attr = {
		.port_num = 1,
		.path_mtu = IB_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.ah_attr.type = RDMA_AH_ATTR_TYPE_ROCE,
		.timeout = 18,
	};
	union ib_gid gid;

	TRY(rdma_query_gid(device, 1, gid_index, &gid));
	rdma_ah_set_port_num(&attr.ah_attr, 1);
	rdma_ah_set_grh(&attr.ah_attr, &gid, 0, gid_index, 64, 0);
	attr.qp_state = IB_QPS_INIT;
	TRY(ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT |
			 IB_QP_ACCESS_FLAGS));
	attr.qp_state = IB_QPS_RTR;
	TRY(ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN |
			 IB_QP_RQ_PSN | IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER));
	attr.qp_state = IB_QPS_RTS;
	return ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_SQ_PSN | IB_QP_TIMEOUT |
			    IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC);
}

/* Joins two QPs. `far` receives from the SRQ if there is one, or else has room for `receives`. */
static int connect_qps(int receives)
{
	struct ib_cq_init_attr size = { .cqe = receives + 1 };
	struct ib_qp_init_attr attr = {
		.cap = { .max_send_wr = 1, .max_recv_wr = 1 },
		.qp_type = IB_QPT_RC,
		.sq_sig_type = IB_SIGNAL_ALL_WR,
	};

	MAKE(send_cq, ib_create_cq(device, on_send, NULL, NULL, &size));
	MAKE(receive_cq, ib_create_cq(device, on_receive, NULL, NULL, &size));
	attr.send_cq = send_cq;
	attr.recv_cq = receive_cq;
	MAKE(near, ib_create_qp(pd, &attr));
	attr.srq = srq;
	attr.cap.max_recv_wr = receives;
	MAKE(far, ib_create_qp(pd, &attr));
	TRY(connect_qp(near, far));
	return connect_qp(far, near);
}

static int stop(struct ib_qp *qp)
{
	return ib_modify_qp(qp, &(struct ib_qp_attr){ .qp_state = IB_QPS_ERR }, IB_QP_STATE);
}

static int send_and_wait(void)
{
	TRY(ib_req_notify_cq(receive_cq, IB_CQ_NEXT_COMP));
	TRY(ib_post_send(near, &(struct ib_send_wr){ .opcode = IB_WR_SEND }, NULL));
	return wait_for_completion_timeout(&received, 10 * HZ) ? 0 : -ETIMEDOUT;
}

static int expect(struct ib_cq *cq, u64 id, enum ib_wc_status status)
{
	struct ib_wc wc;

	return ib_poll_cq(cq, 1, &wc) == 1 && wc.wr_id == id && wc.status == status ? 0 : -EBADMSG;
}

/* On one CPU, the receive wakes this task before the requester has handled the ACK. */
static int stop_on_receipt(void)
{
	int error;

	TRY(connect_qps(1));
	TRY(ib_post_recv(far, &(struct ib_recv_wr){}, NULL));
	TRY(ib_req_notify_cq(send_cq, IB_CQ_NEXT_COMP));
	sched_set_fifo(current);
	TRY(send_and_wait());
	if (calls)
		return -EALREADY;
	WRITE_ONCE(modifying, current);
	error = stop(near);
	WRITE_ONCE(modifying, NULL);
	msleep(100);
	return error ?: expect(send_cq, 0, IB_WC_SUCCESS);
}

static int resize_srq(void)
{
	struct ib_srq_init_attr init = { .attr.max_wr = ENTRIES, .srq_type = IB_SRQT_BASIC };
	int error;

	MAKE(srq, ib_create_srq(pd, &init));
	TRY(connect_qps(0));
	for (int id = 1; id <= ENTRIES; id++)
		TRY(ib_post_srq_recv(srq, &(struct ib_recv_wr){ .wr_id = id }, NULL));
	start_ticking();
	error = ib_modify_srq(srq, &(struct ib_srq_attr){ .max_wr = ENTRIES + 1 }, IB_SRQ_MAX_WR);
	hrtimer_cancel(&timer);
	TRY(error);
	TRY(ib_post_srq_recv(srq, &(struct ib_recv_wr){}, NULL));
	TRY(send_and_wait());
	return expect(receive_cq, 1, IB_WC_SUCCESS);
}

static int poll_past_destroyed_qp(void)
{
	int error;

	TRY(connect_qps(ENTRIES));
	for (int id = 0; id < ENTRIES; id++)
		TRY(ib_post_recv(far, &(struct ib_recv_wr){}, NULL));
	TRY(ib_post_recv(near, &(struct ib_recv_wr){ .wr_id = 1 }, NULL));
	TRY(stop(far));
	msleep(5000);
	TRY(ib_destroy_qp(far));
	far = NULL;
	TRY(stop(near));
	msleep(100);
	start_ticking();
	error = expect(receive_cq, 1, IB_WC_WR_FLUSH_ERR);
	hrtimer_cancel(&timer);
	return error;
}

static int reset(struct ib_qp *qp)
{
	return ib_modify_qp(qp, &(struct ib_qp_attr){ .qp_state = IB_QPS_RESET }, IB_QP_STATE);
}

/* The reset finds one receive completed but not polled, and another still posted. */
static int reuse_after_reset(void)
{
	struct ib_wc wc;

	TRY(connect_qps(2));
	TRY(ib_post_recv(far, &(struct ib_recv_wr){ .wr_id = 1 }, NULL));
	TRY(ib_post_recv(far, &(struct ib_recv_wr){ .wr_id = 2 }, NULL));
	TRY(send_and_wait());
	TRY(reset(near));
	TRY(reset(far));
	TRY(connect_qp(near, far));
	TRY(connect_qp(far, near));
	TRY(ib_post_recv(far, &(struct ib_recv_wr){ .wr_id = 3 }, NULL));
	TRY(send_and_wait());
	msleep(100);
	TRY(expect(receive_cq, 3, IB_WC_SUCCESS));
	TRY(expect(send_cq, 0, IB_WC_SUCCESS));
	return ib_poll_cq(send_cq, 1, &wc) ? -EBADMSG : 0;
}

static int play(void)
{
	MAKE(pd, ib_alloc_pd(device, 0));
	if (!strcmp(scene, "stop_on_receipt"))
		return stop_on_receipt();
	if (!strcmp(scene, "resize_srq"))
		return resize_srq();
	if (!strcmp(scene, "poll_past_destroyed_qp"))
		return poll_past_destroyed_qp();
	if (!strcmp(scene, "reuse_after_reset"))
		return reuse_after_reset();
	return -ENOENT;
}

static int __init consumer_init(void)
{
	struct net_device *interface = dev_get_by_name(&init_net, netdev);
	int error;

	device = interface ? ib_device_get_by_netdev(interface, RDMA_DRIVER_RXE) : NULL;
	dev_put(interface);
	if (!device)
		return -ENODEV;
	error = play();
	if (near)
		ib_destroy_qp(near);
	if (far)
		ib_destroy_qp(far);
	if (srq)
		ib_destroy_srq(srq);
	if (send_cq)
		ib_destroy_cq(send_cq);
	if (receive_cq)
		ib_destroy_cq(receive_cq);
	if (pd)
		ib_dealloc_pd(pd);
	ib_device_put(device);
	return error;
}

static void __exit consumer_exit(void)
{
}

module_init(consumer_init);
module_exit(consumer_exit);
MODULE_DESCRIPTION("A kernel client for the tests of rxe");
MODULE_LICENSE("GPL");
