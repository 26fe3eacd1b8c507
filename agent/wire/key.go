package wire

import (
	"cmp"
	"fmt"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// Key is an attempt's id in a form that can index a map.
type Key struct {
	Job     uint64
	Attempt uint32
	Epoch   uint64 // the cluster's
}

// KeyOf returns the key of an attempt.
func KeyOf(id *peer.AttemptId) Key {
	return Key{id.GetJobId(), id.GetAttempt(), id.GetClusterEpoch()}
}

// KeyOfStep returns the key of a step's attempt.
func KeyOfStep(step *rpc.Step) Key {
	return Key{step.GetJobId(), step.GetAttempt(), step.GetClusterEpoch()}
}

// ID returns the attempt's id as messages carry it.
func (k Key) ID() *peer.AttemptId {
	return &peer.AttemptId{JobId: k.Job, Attempt: k.Attempt, ClusterEpoch: k.Epoch}
}

// Compare orders keys by job and then by attempt.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Job, other.Job), cmp.Compare(k.Attempt, other.Attempt), cmp.Compare(k.Epoch, other.Epoch))
}

// String returns the key as JOB.ATTEMPT.
func (k Key) String() string {
	return fmt.Sprintf("%d.%d", k.Job, k.Attempt)
}
