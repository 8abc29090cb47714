// SPDX-License-Identifier: GPL-2.0
/* Inline functions and macros for the vector registers, as symbols that Rust can call. */

#include <linux/instrumented.h>

void rdma_helper_instrument_read(const void *start, size_t len)
{
	instrument_read(start, len);
}

#ifdef CONFIG_X86_64
#include <asm/cpufeature.h>
#include <asm/fpu/api.h>

bool rdma_helper_boot_cpu_has(unsigned int feature)
{
	return test_bit(feature, (unsigned long *)boot_cpu_data.x86_capability);
}

bool rdma_helper_cpu_has_ymm(void)
{
#ifdef CONFIG_UML
	/* The host saves the registers, and shows AVX only if it does. */
	return true;
#else
	return cpu_has_xfeatures(XFEATURE_MASK_SSE | XFEATURE_MASK_YMM, NULL);
#endif
}

bool rdma_helper_irq_fpu_usable(void)
{
	return irq_fpu_usable();
}

void rdma_helper_kernel_fpu_begin(void)
{
	kernel_fpu_begin();
}

void rdma_helper_kernel_fpu_end(void)
{
	kernel_fpu_end();
}
#endif
