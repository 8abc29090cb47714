/* SPDX-License-Identifier: GPL-2.0 */
/* What bindgen reads. */

#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <rxedv.h>
#include <sys/ioctl.h>

/* A macro that bindgen cannot evaluate. */
const unsigned long SYS_VERBS_IOCTL = RDMA_VERBS_IOCTL;
