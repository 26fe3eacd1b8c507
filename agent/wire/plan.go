package wire

// OnFirstNode reports whether the plan is for its attempt's first node, which runs the script or holds the allocation.
func (p *Plan) OnFirstNode() bool { return p.GetScript() != nil || p.GetLaunch().GetFirst() }
