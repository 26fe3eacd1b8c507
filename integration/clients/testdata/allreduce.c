/* Sums the ranks, and counts the nodes that they are on. With an argument, rank 1 aborts instead. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size, sum, nodes;
    int node = 1 << atoi(getenv("SLURM_NODEID"));
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1 && rank == 1)
        MPI_Abort(MPI_COMM_WORLD, 42);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(&node, &nodes, 1, MPI_INT, MPI_BOR, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks on %d nodes sum to %d\n", size, __builtin_popcount(nodes), sum);
    return MPI_Finalize();
}
