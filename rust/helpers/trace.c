// SPDX-License-Identifier: GPL-2.0
/* Defines the tracepoints, which only C can. */

/* A driver names its trace header here, since it has no C file of its own. */
#define CREATE_TRACE_POINTS
#define CREATE_RUST_TRACE_POINTS
#include <trace/events/rxe.h>
