// SPDX-License-Identifier: GPL-2.0
/* Python cannot keep a CPU busy with atomic instructions. */
#include <stdatomic.h>
#include <stdint.h>

/* Increments a word until told to stop, and returns how often. */
uint64_t count(_Atomic uint64_t *word, const _Atomic uint64_t *stop)
{
	uint64_t increments = 0;

	for (; !*stop; increments++)
		++*word;
	return increments;
}
