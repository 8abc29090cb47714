// SPDX-License-Identifier: GPL-2.0
/*
 * Carries messages over TCP. A write is the data and a reply of one byte, and a read is a request
 * of one byte and the data, so each ends a round trip after it began, as it does over RC.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common.h"
#include "transport.h"

/* One socket of a connection. */
struct side {
	int fd;
	/* Bytes that the socket has had no room for yet. */
	long unsent;
	/* Bytes that have arrived, less those of the messages that were dealt with. */
	long arrived;
};

static struct connection {
	struct side requester, responder;
} *connections;
static long request_size, reply_size;
static int epoll;
static char data[1 << 16];

#define SET_OPTION(fd, level, name, ...) \
	MUST(!setsockopt(fd, level, name, &(__VA_ARGS__), sizeof(__VA_ARGS__)))

static void enter(const char *namespace)
{
	MUST(!setns(open(namespace, O_RDONLY), CLONE_NEWNET));
}

static void adopt(int fd, int connection)
{
	struct epoll_event event = { EPOLLIN | EPOLLOUT | EPOLLET, { .u32 = connection } };

	SET_OPTION(fd, IPPROTO_TCP, TCP_NODELAY, (int){ 1 });
	/* What is unsent at the end must not trickle into the next row. */
	SET_OPTION(fd, SOL_SOCKET, SO_LINGER, (struct linger){ .l_onoff = 1 });
	MUST(!epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
}

void transport_open(struct load load)
{
	struct sockaddr_in address = { AF_INET, 0, { inet_addr(text_setting("FAR_ADDRESS")) } };
	struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
	rlim_t files = 2 * load.connections + 16;
	int listener;

	request_size = load.read ? 1 : load.size;
	reply_size = load.read ? load.size : 1;
	MUST(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files, files }));
	MUST(connections = calloc(load.connections, sizeof(*connections)));
	MUST((epoll = epoll_create1(0)) >= 0);

	enter(text_setting("FAR_NAMESPACE"));
	MUST((listener = socket(AF_INET, SOCK_STREAM, 0)) >= 0);
	MUST(!bind(listener, (void *)&address, sizeof(address)) && !listen(listener, 1));
	MUST(!getsockname(listener, (void *)&address, &(socklen_t){ sizeof(address) }));

	enter(text_setting("NEAR_NAMESPACE"));
	for (int i = 0; i < load.connections; i++) {
		struct connection *c = &connections[i];

		MUST((c->requester.fd = socket(AF_INET, SOCK_STREAM, 0)) >= 0);
		MUST(!connect(c->requester.fd, (void *)&address, sizeof(address)));
		MUST((c->responder.fd = accept(listener, NULL, NULL)) >= 0);
		adopt(c->requester.fd, i);
		adopt(c->responder.fd, i);
		SET_OPTION(c->responder.fd, SOL_SOCKET, SO_ATTACH_FILTER,
			   (struct sock_fprog){ 1, &drop });
	}
	/* The bridge, which may yet be impaired, is in the first namespace. */
	enter("/proc/1/ns/net");
}

void transport_make_ready(int connection)
{
	SET_OPTION(connections[connection].responder.fd, SOL_SOCKET, SO_DETACH_FILTER, (int){ 0 });
}

static void flush(struct side *side)
{
	while (side->unsent) {
		long size = side->unsent < (long)sizeof(data) ? side->unsent : (long)sizeof(data);
		long sent = send(side->fd, data, size, MSG_DONTWAIT);

		if (sent < 0) {
			MUST(errno == EAGAIN);
			return;
		}
		side->unsent -= sent;
	}
}

static void drain(struct side *side)
{
	long size;

	while ((size = recv(side->fd, data, sizeof(data), MSG_DONTWAIT)) > 0)
		side->arrived += size;
	MUST(size < 0 && errno == EAGAIN);
}

void transport_post(int connection)
{
	connections[connection].requester.unsent += request_size;
	flush(&connections[connection].requester);
}

/* Does all that the two sockets of a connection allow. */
static void attend(struct connection *c)
{
	flush(&c->requester);
	drain(&c->responder);
	c->responder.unsent += c->responder.arrived / request_size * reply_size;
	c->responder.arrived %= request_size;
	flush(&c->responder);
	drain(&c->requester);
}

bool transport_next(struct completion *completion, double until)
{
	/* Only the connection that was attended last can hold whole replies. */
	static int last;
	struct epoll_event event;

	while (now() < until) {
		if (connections[last].requester.arrived >= reply_size) {
			connections[last].requester.arrived -= reply_size;
			*completion = (struct completion){ .connection = last };
			return true;
		}
		if (epoll_wait(epoll, &event, 1, milliseconds_to(until)) == 1) {
			last = event.data.u32;
			attend(&connections[last]);
		}
	}
	return false;
}
