/* SPDX-License-Identifier: GPL-2.0 */
/* What carries the messages of transfer.c: either over_rc.c or over_tcp.c is linked with it. */
#ifndef TRANSPORT_H
#define TRANSPORT_H

#include <stdbool.h>

struct load {
	int connections;
	/* The most messages that are outstanding on a connection. */
	int depth;
	int size;
	/* Whether the data comes from the responder. */
	bool read;
};

/* The end of the oldest outstanding message of a connection. */
struct completion {
	int connection;
	/* NULL for a success. */
	const char *error;
};

/* Makes the connections. Each responder drops all packets until it is made ready. */
void transport_open(struct load load);
void transport_make_ready(int connection);
void transport_post(int connection);
/* Sleeps until there is a completion. False at the time `until`. */
bool transport_next(struct completion *completion, double until);

#endif
