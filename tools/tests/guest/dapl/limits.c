// SPDX-License-Identifier: GPL-2.0
/*
 * Prints each limit of dat_ia_query beside that of ibv_query_device, then uses the limits.
 * The arguments are the provider and the device.
 */
#include <dat2/udat.h>
#include <error.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PORT 45000
#define MICROSECONDS 60000000

#define OK(call) ok(call, #call)
#define COMPARE(dat, verbs) printf(#dat " %lld %lld\n", (long long)limits.dat, (long long)(verbs))

static DAT_IA_HANDLE ia;
static DAT_PZ_HANDLE pz;
static DAT_IA_ATTR limits;

static void ok(DAT_RETURN status, const char *call)
{
	if (status != DAT_SUCCESS)
		error(1, 0, "%s: %#x", call, status);
}

static void compare(const char *name)
{
	struct ibv_device **device = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_device_attr verbs;
	struct ibv_port_attr port;

	while (strcmp(ibv_get_device_name(*device), name))
		device++;
	context = ibv_open_device(*device);
	OK(ibv_query_device(context, &verbs));
	OK(ibv_query_port(context, 1, &port));
	COMPARE(max_eps, verbs.max_qp);
	COMPARE(max_dto_per_ep, verbs.max_qp_wr);
	COMPARE(max_rdma_read_per_ep_in, verbs.max_qp_rd_atom);
	COMPARE(max_rdma_read_per_ep_out, verbs.max_qp_init_rd_atom);
	COMPARE(max_evds, verbs.max_cq);
	COMPARE(max_evd_qlen, verbs.max_cqe);
	COMPARE(max_iov_segments_per_dto, verbs.max_sge);
	COMPARE(max_iov_segments_per_rdma_read, verbs.max_sge_rd);
	COMPARE(max_iov_segments_per_rdma_write, verbs.max_sge);
	COMPARE(max_lmrs, verbs.max_mr);
	COMPARE(max_rmrs, verbs.max_mw);
	COMPARE(max_pzs, verbs.max_pd);
	COMPARE(max_message_size, port.max_msg_sz);
	COMPARE(max_rdma_size, port.max_msg_sz);
}

static DAT_EVD_HANDLE dispatcher(DAT_COUNT length, DAT_EVD_FLAGS flags)
{
	DAT_EVD_HANDLE evd;

	OK(dat_evd_create(ia, length, DAT_HANDLE_NULL, flags, &evd));
	return evd;
}

static DAT_EVENT expect(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	DAT_COUNT more;

	OK(dat_evd_wait(evd, MICROSECONDS, 1, &event, &more));
	if (event.event_number != number)
		error(1, 0, "event %#x instead of %#x", event.event_number, number);
	return event;
}

static DAT_EP_HANDLE endpoint(DAT_COUNT sends, DAT_COUNT receives, DAT_COUNT sges,
			      DAT_EVD_HANDLE work, DAT_EVD_HANDLE connections)
{
	DAT_EP_ATTR attributes = {
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_request_dtos = sends,
		.max_recv_dtos = receives,
		.max_request_iov = sges,
		.max_recv_iov = sges,
		.max_rdma_read_iov = sges,
		.max_rdma_read_in = limits.max_rdma_read_per_ep_in,
		.max_rdma_read_out = limits.max_rdma_read_per_ep_out,
	};
	DAT_EP_HANDLE ep;

	OK(dat_ep_create(ia, pz, work, work, connections, &attributes, &ep));
	return ep;
}

/* Has the most READs outstanding, each of them into the most segments. */
static void read_at_the_limits(DAT_EVD_HANDLE work)
{
	DAT_COUNT reads = limits.max_rdma_read_per_ep_out, sges = limits.max_iov_segments_per_rdma_read;
	DAT_EVD_HANDLE requests = dispatcher(8, DAT_EVD_CR_FLAG);
	DAT_EVD_HANDLE connections = dispatcher(8, DAT_EVD_CONNECTION_FLAG);
	DAT_EP_HANDLE near = endpoint(reads + 1, 1, sges, work, connections);
	DAT_EP_HANDLE far = endpoint(1, 1, sges, work, connections);
	size_t size = (size_t)reads * sges;
	unsigned char *source = calloc(2, size), *target = source + size;
	DAT_LMR_TRIPLET *segments = calloc(sges, sizeof(*segments));
	DAT_LMR_CONTEXT local_key;
	DAT_RMR_CONTEXT remote_key;
	DAT_LMR_HANDLE lmr;
	DAT_PSP_HANDLE psp;
	DAT_EVENT event;

	for (size_t index = 0; index < size; index++)
		source[index] = index % 251 + 1;
	OK(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ .for_va = source },
			  2 * size, pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &local_key,
			  &remote_key, NULL, NULL));
	OK(dat_psp_create(ia, PORT, requests, DAT_PSP_CONSUMER_FLAG, &psp));
	OK(dat_ep_connect(near, limits.ia_address_ptr, PORT, MICROSECONDS, 0, NULL, 0, 0));
	event = expect(requests, DAT_CONNECTION_REQUEST_EVENT);
	OK(dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, far, 0, NULL));
	expect(connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect(connections, DAT_CONNECTION_EVENT_ESTABLISHED);

	for (size_t start = 0; start < size; start += sges) {
		DAT_RMR_TRIPLET remote = { (uintptr_t)source + start, sges, remote_key };

		for (int sge = 0; sge < sges; sge++)
			segments[sge] = (DAT_LMR_TRIPLET){ (uintptr_t)target + start + sge, 1, local_key };
		OK(dat_ep_post_rdma_read(near, sges, segments, (DAT_DTO_COOKIE){ 0 }, &remote, 0));
	}
	for (int done = 0; done < reads; done++)
		OK(expect(work, DAT_DTO_COMPLETION_EVENT).event_data.dto_completion_event_data.status);
	OK(memcmp(source, target, size));
}

int main(int, char **argv)
{
	DAT_EVD_HANDLE events = DAT_HANDLE_NULL, work, connections;

	OK(dat_ia_open(argv[1], 8, &events, &ia));
	OK(dat_ia_query(ia, &events, DAT_IA_FIELD_ALL, &limits, 0, NULL));
	compare(argv[2]);

	OK(dat_pz_create(ia, &pz));
	OK(dat_evd_free(dispatcher(limits.max_evd_qlen, DAT_EVD_DTO_FLAG)));
	work = dispatcher(1024, DAT_EVD_DTO_FLAG);
	connections = dispatcher(8, DAT_EVD_CONNECTION_FLAG);
	OK(dat_ep_free(endpoint(limits.max_dto_per_ep, 1, 1, work, connections)));
	OK(dat_ep_free(endpoint(1, limits.max_dto_per_ep, 1, work, connections)));
	OK(dat_ep_free(endpoint(1, 1, limits.max_iov_segments_per_dto, work, connections)));
	read_at_the_limits(work);
	return 0;
}
