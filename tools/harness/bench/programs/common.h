/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What every program needs. A program takes its settings from the environment. Those of the gate
 * print one JSON object: their figures, and a "failure" if the work went wrong.
 */
#ifndef COMMON_H
#define COMMON_H

#include <errno.h>
#include <error.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#define MUST(condition) ((condition) ? (void)0 : error(1, errno, "%s", #condition))

static inline const char *text_setting(const char *name)
{
	const char *value = getenv(name);

	if (!value)
		error(1, 0, "%s is not set", name);
	return value;
}

static inline double setting(const char *name)
{
	return atof(text_setting(name));
}

/* In seconds. */
static inline double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec * 1e-9;
}

/* The timeout that makes poll() return at the time `until`, and not before. */
static inline int milliseconds_to(double until)
{
	double left = until - now();

	return left > 0 ? left * 1e3 + 1 : 0;
}

/* The instruction clock leaps while the guest waits for its disk, so no code may be left there. */
static inline void load_all_code(void)
{
	MUST(!mlockall(MCL_CURRENT | MCL_FUTURE));
}

/* Turns the clean path into that of the row. */
static inline void impair_path(void)
{
	MUST(!system(text_setting("IMPAIR")));
}

#endif
