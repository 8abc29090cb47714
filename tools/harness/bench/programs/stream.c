// SPDX-License-Identifier: GPL-2.0
/*
 * Moves the same bytes over and over for SECONDS, and prints the Gb/s. VERB is write, read, tcp or
 * memcpy. Each makes one system call for BYTES, since those are slow under User-Mode Linux.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"
#include "ends.h"

/* More than a core's own caches hold. */
#define BYTES (8 << 20)
/* No request here needs a receive. */
#define ANY_RNR_TIMER 12

static char *from, *to;
static struct ibv_qp *qp;
static struct ibv_send_wr *requests;
static int connection;
static pid_t sender;

static void prepare_rdma(bool reads, int size)
{
	int count = BYTES / size;
	struct ibv_sge *sges = calloc(count, sizeof(*sges));
	struct ibv_qp *responder;

	MUST(sges && (requests = calloc(count, sizeof(*requests))));
	open_ends(count, size);
	qp = create_selective_qp(&near, count);
	responder = create_qp(&far, 1, NULL);
	connect_qp(qp, responder, ANY_RNR_TIMER);
	connect_qp(responder, qp, ANY_RNR_TIMER);
	for (int i = 0; i < count; i++) {
		sges[i] = buffer(&near, i);
		requests[i] = (struct ibv_send_wr){
			.next = i + 1 < count ? &requests[i + 1] : NULL,
			.sg_list = &sges[i], .num_sge = 1,
			.opcode = reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
			.send_flags = i + 1 < count ? 0 : IBV_SEND_SIGNALED,
			.wr.rdma = { buffer(&far, i).addr, far.mr->rkey },
		};
	}
	from = reads ? far.mr->addr : near.mr->addr;
	to = reads ? near.mr->addr : far.mr->addr;
}

static void move_by_rdma(void)
{
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	MUST(!ibv_post_send(qp, requests, &bad));
	MUST(next_completion(&wc, now() + 60) && wc.status == IBV_WC_SUCCESS);
}

static int socket_in(const char *namespace, int buffer_option)
{
	int fd;

	MUST(!setns(open(text_setting(namespace), O_RDONLY), CLONE_NEWNET));
	MUST((fd = socket(AF_INET, SOCK_STREAM, 0)) >= 0);
	MUST(!setsockopt(fd, SOL_SOCKET, buffer_option, &(int){ 2 * BYTES }, sizeof(int)));
	return fd;
}

/* A second process sends until it is killed. */
static void prepare_tcp(void)
{
	struct sockaddr_in address = { AF_INET, 0, { inet_addr(text_setting("FAR_ADDRESS")) } };
	int listener = socket_in("FAR_NAMESPACE", SO_RCVBUFFORCE);

	MUST(!bind(listener, (void *)&address, sizeof(address)) && !listen(listener, 1));
	MUST(!getsockname(listener, (void *)&address, &(socklen_t){ sizeof(address) }));
	MUST((sender = fork()) >= 0);
	if (!sender) {
		connection = socket_in("NEAR_NAMESPACE", SO_SNDBUFFORCE);
		MUST(!connect(connection, (void *)&address, sizeof(address)));
		for (;;)
			MUST(send(connection, from, BYTES, 0) == BYTES);
	}
	MUST((connection = accept(listener, NULL, NULL)) >= 0);
}

static void move_by_tcp(void)
{
	MUST(recv(connection, to, BYTES, MSG_WAITALL) == BYTES);
}

static void move_by_memcpy(void)
{
	memcpy(to, from, BYTES);
}

int main(void)
{
	const char *verb = text_setting("VERB");
	double start, seconds = setting("SECONDS");
	void (*move)(void) = move_by_rdma;
	long rounds = 0;

	if (!strcmp(verb, "write") || !strcmp(verb, "read")) {
		prepare_rdma(!strcmp(verb, "read"), setting("SIZE"));
	} else {
		move = strcmp(verb, "tcp") ? move_by_memcpy : move_by_tcp;
		MUST((from = malloc(BYTES)) && (to = malloc(BYTES)));
	}
	for (int i = 0; i < BYTES; i++)
		from[i] = i % 251;
	if (move == move_by_tcp)
		prepare_tcp();

	/* The first round faults pages in and ends slow start. What it has brought is wiped out. */
	move();
	memset(to, 0, BYTES);
	for (start = now(); now() < start + seconds; rounds++)
		move();
	seconds = now() - start;

	MUST(!memcmp(to, from, BYTES));
	MUST(!sender || (!kill(sender, SIGKILL) && wait(NULL) == sender));
	printf("%f\n", rounds * 8e-9 * BYTES / seconds);
	return 0;
}
