// SPDX-License-Identifier: GPL-2.0
/* Runs MPI collectives of several sizes, and checks every element. */

#include <mpi.h>
#include <stdio.h>

#define MOST (1 << 18)

static int mine[MOST], result[MOST];

static int value(int rank, int index, int count)
{
	return (index ^ count) * 7 + rank * 1000003;
}

static void expect(int right)
{
	if (!right)
		MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(void)
{
	int rank, ranks;

	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	expect(ranks == 2 || ranks == 4);

	for (int count = 4; count <= MOST; count *= 16) {
		int part = count / ranks;

		for (int i = 0; i < count; i++)
			mine[i] = value(rank, i, count);

		MPI_Allreduce(mine, result, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
		for (int i = 0; i < count; i++) {
			for (int other = 0; other < ranks; other++)
				result[i] -= value(other, i, count);
			expect(result[i] == 0);
		}

		MPI_Alltoall(mine, part, MPI_INT, result, part, MPI_INT, MPI_COMM_WORLD);
		for (int i = 0; i < count; i++)
			expect(result[i] == value(i / part, rank * part + i % part, count));

		MPI_Bcast(mine, count, MPI_INT, 1, MPI_COMM_WORLD);
		for (int i = 0; i < count; i++)
			expect(mine[i] == value(1, i, count));
	}
	printf("rank %d verified\n", rank);
	return MPI_Finalize();
}
