// SPDX-License-Identifier: GPL-2.0
/*
 * Places a QP, shows what it got, and sends a few datagrams with it.
 *
 *   cc placement.c -o placement $(pkg-config --cflags --libs librxedv)
 *   ./placement rxe0 192.0.2.2 engine=1 sq=enable,express rq=enable,require
 *
 * The datagrams go to a QP that does not exist, so nothing need be listening.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <error.h>
#include <rxedv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DATAGRAMS 4

static void check(int status, const char *what)
{
	if (status)
		error(EXIT_FAILURE, status, "%s", what);
}

static void *made(void *object, const char *what)
{
	check(object ? 0 : errno, what);
	return object;
}

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **device = made(ibv_get_device_list(NULL), "list the devices");

	while (*device && strcmp(ibv_get_device_name(*device), name))
		device++;
	check(*device ? 0 : ENODEV, name);
	return made(ibv_open_device(*device), name);
}

static uint32_t parse_flags(char *words)
{
	uint32_t flags = 0;

	for (char *word = strtok(words, ","); word; word = strtok(NULL, ",")) {
		if (!strcmp(word, "enable"))
			flags |= RXEDV_PLACE_ENABLE;
		else if (!strcmp(word, "express"))
			flags |= RXEDV_PLACE_EXPRESS;
		else if (!strcmp(word, "require"))
			flags |= RXEDV_PLACE_REQUIRE;
		else if (strcmp(word, "none"))
			check(EINVAL, word);
	}
	return flags;
}

static void apply(struct ibv_pd *pd, char *setting)
{
	unsigned int engine;
	cpu_set_t engines;

	if (sscanf(setting, "engine=%u", &engine) == 1) {
		CPU_ZERO(&engines);
		CPU_SET(engine, &engines);
		check(rxedv_pd_set_engine_mask(pd, &engines), "set the engine mask");
	} else if (!strncmp(setting, "sq=", 3)) {
		check(rxedv_pd_set_sq_placement(pd, parse_flags(setting + 3)), "place the SQ");
	} else if (!strncmp(setting, "rq=", 3)) {
		check(rxedv_pd_set_rq_placement(pd, parse_flags(setting + 3)), "place the RQ");
	} else {
		check(EINVAL, setting);
	}
}

/* The kernel's own account of the rings that this process has mapped. */
static void show_rings(void)
{
	FILE *maps = fopen("/proc/self/numa_maps", "r");
	char line[512];

	while (maps && fgets(line, sizeof(line), maps))
		if (strstr(line, "/uverbs"))
			printf("ring: %s", line);
	if (maps)
		fclose(maps);
}

/* Returns a way to an IPv4 address, from the device's first. */
static struct ibv_ah *route(struct ibv_pd *pd, const char *address)
{
	struct ibv_ah_attr path = { .is_global = 1, .port_num = 1, .grh.hop_limit = 64 };
	union ibv_gid own;

	path.grh.dgid.raw[10] = path.grh.dgid.raw[11] = 0xff;
	check(inet_pton(AF_INET, address, &path.grh.dgid.raw[12]) == 1 ? 0 : EINVAL, address);
	for (int index = 0; index < 256; index++) {
		path.grh.sgid_index = index;
		if (!ibv_query_gid(pd->context, 1, index, &own) && !memcmp(&own, &path.grh.dgid, 12))
			return made(ibv_create_ah(pd, &path), address);
	}
	check(EADDRNOTAVAIL, "find an IPv4 address of the device");
	return NULL;
}

static void send_datagrams(struct ibv_qp *qp, struct ibv_ah *ah)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_send_wr *bad, request = {
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { .ah = ah, .remote_qpn = 2 },
	};
	struct ibv_wc done;

	check(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
	      "enter INIT");
	attr.qp_state = IBV_QPS_RTR;
	check(ibv_modify_qp(qp, &attr, IBV_QP_STATE), "enter RTR");
	attr.qp_state = IBV_QPS_RTS;
	check(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN), "enter RTS");

	for (int sent = 0; sent < DATAGRAMS; sent++) {
		check(ibv_post_send(qp, &request, &bad), "post a send");
		while (!ibv_poll_cq(qp->send_cq, 1, &done))
			sched_yield();
		check(done.status == IBV_WC_SUCCESS ? 0 : EIO, ibv_wc_status_str(done.status));
	}
	printf("sent %d datagrams\n", DATAGRAMS);
}

int main(int argc, char **argv)
{
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_UD,
		.cap = { .max_send_wr = 1000, .max_recv_wr = 1000, .max_recv_sge = 1 },
	};
	struct ibv_device_attr_ex device;
	struct ibv_context *context;
	struct rxedv_qp_attr got;
	struct ibv_pd *pd;
	struct ibv_qp *qp;

	if (argc < 3)
		error(2, 0, "usage: DEVICE IPV4-ADDRESS [engine=CPU] [sq=FLAGS] [rq=FLAGS]");
	context = open_device(argv[1]);
	check(rxedv_query_device_ex(context, NULL, &device), "query the device");
	printf("fetch_add=%#x swap=%#x compare_swap=%#x\n", device.pci_atomic_caps.fetch_add,
	       device.pci_atomic_caps.swap, device.pci_atomic_caps.compare_swap);

	pd = made(ibv_alloc_pd(context), "create the PD");
	for (int index = 3; index < argc; index++)
		apply(pd, argv[index]);
	init.send_cq = init.recv_cq = made(ibv_create_cq(context, 1, NULL, NULL, 0), "create the CQ");
	qp = made(ibv_create_qp(pd, &init), "create the QP");

	check(rxedv_query_qp(qp, &got), "query the QP");
	printf("engine=%d sq_flags=%#x sq_node=%d rq_flags=%#x rq_node=%d\n", got.engine,
	       got.sq_flags, got.sq_node, got.rq_flags, got.rq_node);
	show_rings();
	send_datagrams(qp, route(pd, argv[2]));
	return EXIT_SUCCESS;
}
