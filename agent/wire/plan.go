package wire

// OnlyOpenGPUs returns the attempt's GPUs if it is denied all others, and otherwise nil.
func (p *Plan) OnlyOpenGPUs() []uint32 {
	if len(p.GetConfinement().GetDeniedDevices()) == 0 {
		return nil
	}
	return p.GetLaunch().GetAllocation().GetGpuIndexes()
}
