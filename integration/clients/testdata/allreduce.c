/* Sums the ranks, and counts the nodes that they are on. With the argument abort or crash, rank 1 does that instead. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    int rank, size, sum, nodes;
    int node = 1 << atoi(getenv("SLURM_NODEID"));
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1 && rank == 1 && strcmp(argv[1], "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 42);
    if (argc > 1 && rank == 1)
        _Exit(7);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(&node, &nodes, 1, MPI_INT, MPI_BOR, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks on %d nodes sum to %d\n", size, __builtin_popcount(nodes), sum);
    return MPI_Finalize();
}
