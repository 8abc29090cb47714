// SPDX-License-Identifier: GPL-2.0
/* Inline functions and macros of the core kernel, as symbols that Rust can call. */

#include <linux/cpumask.h>
#include <linux/gfp.h>
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/percpu.h>
#include <linux/pid.h>
#include <linux/scatterlist.h>
#include <linux/sched/mm.h>
#include <linux/sched/rt.h>
#include <linux/sched/signal.h>
#include <linux/sysfs.h>
#include <linux/timekeeping.h>
#include <linux/topology.h>
#include <linux/wait_bit.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "compat.h"

void rdma_helper_wait_until_clear(atomic_t *word, int mask)
{
	wait_var_event(word, !(atomic_read(word) & mask));
}

void rdma_helper_wake_waiters(atomic_t *word)
{
	wake_up_var(word);
}

struct workqueue_struct *rdma_helper_alloc_workqueue(const char *name,
		unsigned int flags, int max_active)
{
	return alloc_workqueue("%s", flags, max_active, name);
}

struct workqueue_struct *rdma_helper_alloc_ordered_workqueue(const char *name,
		unsigned int flags)
{
	return alloc_ordered_workqueue("%s", flags, name);
}

bool rdma_helper_current_is_real_time(void)
{
	return rt_or_dl_task_policy(current);
}

u64 rdma_helper_run_delay(void)
{
#ifdef CONFIG_SCHED_INFO
	return READ_ONCE(current->sched_info.run_delay);
#else
	return 0;
#endif
}

u64 rdma_helper_ktime_get_real_ns(void)
{
	return ktime_get_real_ns();
}

struct pid *rdma_helper_get_current_process(void)
{
	return get_task_pid(current, PIDTYPE_TGID);
}

void rdma_helper_get_process_name(char (*name)[TASK_COMM_LEN])
{
	get_task_comm(*name, current->group_leader);
}

void rdma_helper_get_pid(struct pid *pid)
{
	get_pid(pid);
}

bool rdma_helper_pid_has_process(struct pid *pid)
{
	return pid_has_task(pid, PIDTYPE_TGID);
}

bool rdma_helper_cpu_online(unsigned int cpu)
{
	return cpu_online(cpu);
}

bool rdma_helper_cpu_possible(unsigned int cpu)
{
	return cpu_possible(cpu);
}

unsigned long rdma_helper_alloc_percpu(size_t size, size_t align)
{
	return (unsigned long __force)__alloc_percpu_gfp(size, align, GFP_KERNEL_ACCOUNT);
}

void rdma_helper_free_percpu(unsigned long base)
{
	free_percpu((void __percpu __force *)base);
}

void *rdma_helper_raw_cpu_ptr(unsigned long base)
{
	return raw_cpu_ptr((char __percpu __force *)base);
}

void *rdma_helper_per_cpu_ptr(unsigned long base, unsigned int cpu)
{
	return per_cpu_ptr((char __percpu __force *)base, cpu);
}

int rdma_helper_cpu_to_node(int cpu)
{
	return cpu_to_node(cpu);
}

int rdma_helper_xa_alloc_irq(struct xarray *xa, u32 *index, u32 min, u32 max)
{
	return xa_alloc_irq(xa, index, NULL, XA_LIMIT(min, max), GFP_KERNEL_ACCOUNT);
}

void *rdma_helper_xa_store_irq(struct xarray *xa, unsigned long index, void *entry)
{
	return xa_store_irq(xa, index, entry, GFP_KERNEL_ACCOUNT);
}

void *rdma_helper_xa_erase_irq(struct xarray *xa, unsigned long index)
{
	return xa_erase_irq(xa, index);
}

void *rdma_helper_xa_cmpxchg_irq(struct xarray *xa, unsigned long index, void *old, void *entry)
{
	return xa_cmpxchg_irq(xa, index, old, entry, GFP_KERNEL_ACCOUNT);
}

unsigned long rdma_helper_xa_lock_irqsave(struct xarray *xa)
{
	unsigned long flags;

	xa_lock_irqsave(xa, flags);
	return flags;
}

void rdma_helper_xa_unlock_irqrestore(struct xarray *xa, unsigned long flags)
{
	xa_unlock_irqrestore(xa, flags);
}

void rdma_helper_mmu_interval_set_seq(struct mmu_interval_notifier *notifier, unsigned long seq)
{
	mmu_interval_set_seq(notifier, seq);
}

void rdma_helper_get_page(struct page *page)
{
	get_page(page);
}

int rdma_helper_page_ref_count(struct page *page)
{
	return page_ref_count(page);
}

void rdma_helper_put_page(struct page *page)
{
	put_page(page);
}

void *rdma_helper_page_address(struct page *page)
{
	return page_address(page);
}

struct mem_cgroup *rdma_helper_get_mem_cgroup_from_mm(struct mm_struct *mm)
{
	return get_mem_cgroup_from_mm(mm);
}

struct mem_cgroup *rdma_helper_set_active_memcg(struct mem_cgroup *memcg)
{
	return set_active_memcg(memcg);
}

void rdma_helper_mem_cgroup_put(struct mem_cgroup *memcg)
{
	mem_cgroup_put(memcg);
}

bool rdma_helper_mm_has_no_owner(struct mm_struct *mm)
{
#ifdef CONFIG_MEMCG
	return !rcu_access_pointer(mm->owner);
#else
	return false;
#endif
}

int rdma_helper_mmap_read_lock_killable(struct mm_struct *mm)
{
	return mmap_read_lock_killable(mm);
}

void rdma_helper_allow_kernel_sigkill(void)
{
	allow_kernel_signal(SIGKILL);
}

void rdma_helper_disallow_sigkill(void)
{
	disallow_signal(SIGKILL);
}

void rdma_helper_send_sigkill(struct task_struct *task)
{
	send_sig(SIGKILL, task, 1);
}

bool rdma_helper_virt_addr_valid(const void *address)
{
	return virt_addr_valid(address);
}

void *rdma_helper_sg_virt(struct scatterlist *sg)
{
	return sg_virt(sg);
}

void rdma_helper_sysfs_attr_init(struct attribute *attr)
{
	sysfs_attr_init(attr);
}
