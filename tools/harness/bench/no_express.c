// SPDX-License-Identifier: GPL-2.0
/* Preloaded into perftest, this takes the express doorbell from each new PD. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <rxedv.h>

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	__typeof__(ibv_alloc_pd) *alloc_pd = dlsym(RTLD_NEXT, "ibv_alloc_pd");
	struct ibv_pd *pd = alloc_pd(context);

	return pd && !rxedv_pd_set_sq_placement(pd, 0) ? pd : NULL;
}
