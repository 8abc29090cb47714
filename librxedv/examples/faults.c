// SPDX-License-Identifier: GPL-2.0
/*
 * Tests the error paths of a function: each of its allocations fails in turn.
 *
 * Usage: faults DEVICE
 */

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <rxedv.h>

/* The code under test. It returns 0 or an error number, and leaves nothing behind. */
static int set_up_and_tear_down(struct ibv_context *context)
{
	static char buffer[4096];
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_mr *mr = pd ? ibv_reg_mr(pd, buffer, sizeof(buffer), 0) : NULL;
	struct ibv_cq *cq = mr ? ibv_create_cq(context, 16, NULL, NULL, 0) : NULL;
	int error = cq ? 0 : errno;

	if ((cq && ibv_destroy_cq(cq)) || (mr && ibv_dereg_mr(mr)) || (pd && ibv_dealloc_pd(pd)))
		errx(1, "cannot tear down");
	return error;
}

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	for (int i = 0; devices && devices[i]; i++)
		if (!strcmp(ibv_get_device_name(devices[i]), name))
			context = ibv_open_device(devices[i]);
	if (!context)
		errx(1, "cannot open %s", name);
	ibv_free_device_list(devices);
	return context;
}

int main(int argc, char **argv)
{
	struct rxedv_failure failure = { 0 };
	struct ibv_context *context;
	char fault[32];

	if (argc != 2)
		errx(2, "give the name of a device");
	context = open_device(argv[1]);

	for (int nth = 1;; nth++) {
		int error;

		snprintf(fault, sizeof(fault), "enomem=%dth", nth);
		if (rxedv_inject(context, RXEDV_TARGET_PROCESS, 0, fault))
			errx(1, "%s", rxedv_inject_error());
		error = set_up_and_tear_down(context);
		rxedv_clear(context, RXEDV_TARGET_PROCESS, 0);

		if (!error) {
			printf("it copes with the failure of each of its %d allocations\n", nth - 1);
			return ibv_close_device(context);
		}
		while (!rxedv_next_failure(context, RXEDV_FAILURE_OWN, &failure))
			puts(failure.message);
		if (error != ENOMEM)
			errx(1, "it reports \"%s\" for a lack of memory", strerror(error));
	}
}
