// SPDX-License-Identifier: GPL-2.0
/* Keeps connections busy with messages. `Transfer` in workloads.py describes the settings. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common.h"
#include "transport.h"

static struct load load;
/* How many responders are ready. They become so in order. */
static int ready;

struct flow {
	long posted, completed;
	bool failed;
};

struct tally {
	double seconds;
	/* Of the messages that succeeded: their number, and the sum of their times. */
	long messages;
	double latency;
	/* Connections that have neither failed nor finished, and those that have failed. */
	int busy, failed;
	const char *first_error;
};

static void post(struct flow *flows, int connection, double *post_times)
{
	post_times[connection * load.depth + flows[connection].posted++ % load.depth] = now();
	transport_post(connection);
}

/*
 * Makes ready the responders that are due, which are spread evenly over `late` seconds from
 * `start`. Returns when the next one is due, or `end` if there is none.
 */
static double make_ready(double start, double late, double end)
{
	for (; ready < load.connections; ready++) {
		double due = start + late * (ready + 1) / load.connections;

		if (due > now())
			return due;
		transport_make_ready(ready);
	}
	return end;
}

/* Runs until each connection has carried `messages` or has failed, or for `seconds`. */
static struct tally run(long messages, double seconds, double late)
{
	double *post_times = calloc(load.connections * load.depth, sizeof(*post_times));
	struct flow *flows = calloc(load.connections, sizeof(*flows));
	struct tally tally = { .busy = load.connections };
	double start = now(), end = start + seconds;
	struct completion done;

	MUST(post_times && flows);
	for (int round = 0; round < load.depth && round < messages; round++) {
		for (int i = 0; i < load.connections; i++)
			post(flows, i, post_times);
	}
	while (tally.busy && now() < end) {
		if (!transport_next(&done, make_ready(start, late, end)))
			continue;

		struct flow *flow = &flows[done.connection];
		int slot = done.connection * load.depth + flow->completed++ % load.depth;

		if (flow->failed)
			continue;
		if (done.error) {
			flow->failed = true;
			tally.busy--;
			if (!tally.failed++)
				tally.first_error = done.error;
			continue;
		}
		tally.messages++;
		tally.latency += now() - post_times[slot];
		if (flow->posted < messages)
			post(flows, done.connection, post_times);
		else if (flow->completed == messages)
			tally.busy--;
	}
	tally.seconds = now() - start;
	free(post_times);
	free(flows);
	return tally;
}

int main(void)
{
	long messages = setting("MESSAGES"), warm = setting("WARM");
	double seconds = setting("SECONDS"), late = setting("LATE");
	struct tally tally;

	load_all_code();
	load = (struct load){
		.connections = setting("QPS"), .depth = setting("DEPTH"), .size = setting("SIZE"),
		.read = !strcmp(text_setting("VERB"), "read"),
	};
	/* TCP measures the round trip as it connects, so a new connection is made on the bad path. */
	if (!warm)
		impair_path();
	transport_open(load);
	if (!late)
		make_ready(0, 0, 0);
	if (warm) {
		MUST(run(warm, seconds, 0).messages == warm * load.connections);
		impair_path();
	}
	tally = run(messages ?: LONG_MAX, seconds, late);

	printf("{\"messages\": %ld, \"goodput\": %f", tally.messages,
	       tally.messages * 8e-6 * load.size / tally.seconds);
	if (tally.messages)
		printf(", \"latency\": %f", tally.latency / tally.messages * 1e3);
	if (tally.failed)
		printf(", \"failure\": \"%d of %d QPs died: %s\"", tally.failed, load.connections,
		       tally.first_error);
	else if (messages && tally.busy)
		printf(", \"failure\": \"%d of %d QPs had not finished in %g s\"", tally.busy,
		       load.connections, seconds);
	puts("}");
	return 0;
}
