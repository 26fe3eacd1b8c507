/* Prints the number of each rank's program. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, *own, found, all[4];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &own, &found);
    if (!found)
        MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Gather(own, 1, MPI_INT, all, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d %d %d %d\n", all[0], all[1], all[2], all[3]);
    return MPI_Finalize();
}
