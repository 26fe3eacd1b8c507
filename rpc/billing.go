package rpc

// Of returns what some CPUs, MiB of memory and GPUs cost each second under these weights, in billing units.
func (w *BillingConfig) Of(cpus, memoryMB, gpus float64) float64 {
	return w.GetCpu()*cpus + w.GetMemory()*memoryMB/1024 + w.GetGpu()*gpus
}
