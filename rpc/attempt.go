package rpc

// ChargedTo returns the account and quality of service that an attempt is charged to. If the attempt is nil or
// does not record them, they are those of spec, which is its job's present specification.
func (a *Attempt) ChargedTo(spec *JobSpec) (account, qos string) {
	if a == nil || a.Account == nil {
		return spec.GetAccount(), spec.GetQos()
	}
	return a.GetAccount(), a.GetQos()
}
