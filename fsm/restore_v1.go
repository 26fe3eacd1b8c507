package fsm

import "github.com/quorate/quorate/rpc"

// holdInDoubtV1 replaces whatever hold an edited job has with an administrator's.
func (t *txn) holdInDoubtV1(job *Job) {
	job.Hold = heldByAdmin
	t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_HELD, doubtDetail)
}

// nextJobIDAfterRestoreV1 jumps from the higher of the backup's next id and the cluster's.
func nextJobIDAfterRestoreV1(ofBackup, ofCluster uint64) uint64 {
	return max(ofBackup, ofCluster) + jobIDJump
}
