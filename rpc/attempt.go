package rpc

// ChargedTo returns the account and quality of service of an attempt of a job that has this specification
// now. They are the job's own if the attempt is nil or does not record them.
func (a *Attempt) ChargedTo(spec *JobSpec) (account, qos string) {
	if a == nil || a.Account == nil {
		return spec.GetAccount(), spec.GetQos()
	}
	return a.GetAccount(), a.GetQos()
}
