package rpc

// ChargedTo returns the account and quality of service that an attempt is charged to. If the attempt is nil or
// does not record them, they are those of spec, which is its job's present specification.
func (a *Attempt) ChargedTo(spec *JobSpec) (account, qos string) {
	if a == nil || a.Account == nil {
		return spec.GetAccount(), spec.GetQos()
	}
	return a.GetAccount(), a.GetQos()
}

// RequeueCauseOf returns why a job was requeued, as far as the outcome of its attempt tells.
func RequeueCauseOf(outcome JobState) RequeueCause {
	switch outcome {
	case JobState_JOB_STATE_NODE_FAIL:
		return RequeueCause_REQUEUE_CAUSE_NODE_FAILURE
	case JobState_JOB_STATE_PREEMPTED:
		return RequeueCause_REQUEUE_CAUSE_PREEMPTION
	}
	return RequeueCause_REQUEUE_CAUSE_REQUEST
}
