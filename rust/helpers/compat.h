/* SPDX-License-Identifier: GPL-2.0 */
/* What only some series of Linux need. Kbuild sets the HAS_ flags, and compat.rs is the user. */

#ifndef HAS_SPINLOCK_IRQ
#include <linux/irqflags.h>
#include <linux/percpu.h>

struct rdma_interrupts {
	/* How many guards keep this CPU's interrupts off. */
	unsigned long guards;
	/* Their state before the first. */
	unsigned long flags;
};

static DEFINE_PER_CPU(struct rdma_interrupts, rdma_interrupts);

struct rdma_interrupts *rdma_helper_interrupts(void)
{
	return this_cpu_ptr(&rdma_interrupts);
}

unsigned long rdma_helper_local_irq_save(void)
{
	unsigned long flags;

	local_irq_save(flags);
	return flags;
}

void rdma_helper_local_irq_restore(unsigned long flags)
{
	local_irq_restore(flags);
}
#endif
