/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Direct verbs for the Rust rxe driver. See rxedv(7).
 *
 * Each function returns 0 or the value of errno, and changes nothing when it
 * fails. On a device of any other driver, each fails with EOPNOTSUPP.
 */
#ifndef RXEDV_H
#define RXEDV_H

#include <sched.h>
#include <stddef.h>
#include <stdint.h>

#include <infiniband/verbs.h>
#include <rdma/rxedv_user_ioctl.h>

#ifdef __cplusplus
extern "C" {
#endif

int _rxedv_query_device_ex(struct ibv_context *context,
			   const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t attr_size);

/* As ibv_query_device_ex(), and fills in attr->pci_atomic_caps. */
static inline int
rxedv_query_device_ex(struct ibv_context *context,
		      const struct ibv_query_device_ex_input *input,
		      struct ibv_device_attr_ex *attr)
{
	return _rxedv_query_device_ex(context, input, attr, sizeof(*attr));
}

/* An engine has the number of its CPU. */
int rxedv_ctx_get_engine_count(struct ibv_context *context, uint32_t *count);
int rxedv_ctx_get_engine_mask(struct ibv_context *context, cpu_set_t *mask);
int rxedv_pd_get_engine_mask(struct ibv_pd *pd, cpu_set_t *mask);
int rxedv_pd_set_engine_mask(struct ibv_pd *pd, const cpu_set_t *mask);

/* The flags are those of enum rxedv_placement_flags. */
int rxedv_pd_get_sq_placement(struct ibv_pd *pd, uint32_t *flags);
int rxedv_pd_set_sq_placement(struct ibv_pd *pd, uint32_t flags);
int rxedv_pd_get_rq_placement(struct ibv_pd *pd, uint32_t *flags);
int rxedv_pd_set_rq_placement(struct ibv_pd *pd, uint32_t flags);

/* What a QP has got. An engine or a node is -1 where there is no single one. */
struct rxedv_qp_attr {
	int32_t engine;
	uint32_t sq_flags;
	int32_t sq_node;
	uint32_t rq_flags;
	int32_t rq_node;
};

int _rxedv_query_qp(struct ibv_qp *qp, struct rxedv_qp_attr *attr,
		    size_t attr_size);

static inline int rxedv_query_qp(struct ibv_qp *qp, struct rxedv_qp_attr *attr)
{
	return _rxedv_query_qp(qp, attr, sizeof(*attr));
}

/* The faults are written as for the rxedv command, as in "drop=1% seed=7". */
int rxedv_inject(struct ibv_context *context, enum rxedv_target_kind kind,
		 uint32_t number, const char *faults);
int rxedv_clear(struct ibv_context *context, enum rxedv_target_kind kind,
		uint32_t number);
/* Says why this thread's last call of those two has failed. */
const char *rxedv_inject_error(void);

int _rxedv_next_rule(struct ibv_context *context, struct rxedv_rule *rule,
		     size_t rule_size);
int _rxedv_next_failure(struct ibv_context *context, uint32_t flags,
			struct rxedv_failure *failure, size_t failure_size);

/*
 * Each of these replaces a structure, which starts as zeros, with the next one.
 * It fails with ENOENT if there is none yet.
 */
static inline int rxedv_next_rule(struct ibv_context *context,
				  struct rxedv_rule *rule)
{
	return _rxedv_next_rule(context, rule, sizeof(*rule));
}

static inline int rxedv_next_failure(struct ibv_context *context, uint32_t flags,
				     struct rxedv_failure *failure)
{
	return _rxedv_next_failure(context, flags, failure, sizeof(*failure));
}

#ifdef __cplusplus
}
#endif

#endif
