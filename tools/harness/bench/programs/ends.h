/* SPDX-License-Identifier: GPL-2.0 */
/* The two devices of a row, and RC connections between them. */
#ifndef ENDS_H
#define ENDS_H

#include <infiniband/verbs.h>
#include <stdbool.h>

/* A device with one CQ for all its QPs, and one MR. */
struct end {
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	union ibv_gid gid;
	int gid_index;
	enum ibv_mtu mtu;
};

/* The requester's end, and the responder's. */
extern struct end near, far;

/* Gives each end an MR of `slots` buffers of `size` bytes, and a CQ with room for as many. */
void open_ends(int slots, size_t size);
struct ibv_sge buffer(const struct end *end, int slot);

/* A QP in the INIT state. `srq` may be NULL. */
struct ibv_qp *create_qp(const struct end *end, int depth, struct ibv_srq *srq);
/* The same, but only the requests that ask for a completion get one. */
struct ibv_qp *create_selective_qp(const struct end *end, int depth);
/* Takes `qp` to RTS, with the setting TIMEOUT and with both retry counts at 7. */
void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer, int min_rnr_timer);

/* Takes a completion from either end, asleep while there is none. False at the time `until`. */
bool next_completion(struct ibv_wc *wc, double until);

/* Makes each packet's worth of a buffer differ from all that was sent before. */
void stamp(struct ibv_sge buffer);
bool same_data(struct ibv_sge one, struct ibv_sge other);

#endif
