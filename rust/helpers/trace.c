// SPDX-License-Identifier: GPL-2.0
/* Defines the tracepoints, which only C can. */

#define CREATE_TRACE_POINTS
#define CREATE_RUST_TRACE_POINTS
#include <trace/events/rxe.h>
