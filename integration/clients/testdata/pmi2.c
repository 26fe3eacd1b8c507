/* Each rank puts a value, and rank 0 prints them all and the mapping of ranks to nodes. */
#include <assert.h>
#include <slurm/pmi2.h>
#include <stdio.h>

int main(void) {
    int spawned, size, rank, appnum, length, found;
    char job[256], key[PMI2_MAX_KEYLEN], value[PMI2_MAX_VALLEN];
    assert(PMI2_Init(&spawned, &size, &rank, &appnum) == PMI2_SUCCESS);
    assert(PMI2_Job_GetId(job, sizeof job) == PMI2_SUCCESS);
    sprintf(key, "rank%d", rank);
    sprintf(value, "%d;", rank);
    assert(PMI2_KVS_Put(key, value) == PMI2_SUCCESS);
    assert(PMI2_KVS_Fence() == PMI2_SUCCESS);
    for (int other = 0; rank == 0 && other < size; other++) {
        sprintf(key, "rank%d", other);
        assert(PMI2_KVS_Get(job, PMI2_ID_NULL, key, value, sizeof value, &length) == PMI2_SUCCESS);
        printf("%s", value);
    }
    assert(PMI2_Info_GetJobAttr("PMI_process_mapping", value, sizeof value, &found) == PMI2_SUCCESS && found);
    if (rank == 0)
        printf(" %s\n", value);
    return PMI2_Finalize();
}
