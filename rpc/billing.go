package rpc

import (
	"math"

	"github.com/quorate/quorate/rpc/limits"
)

// Of returns what some CPUs, MiB of memory and GPUs cost each second under these weights, in billing units.
func (w *BillingConfig) Of(cpus, memoryMB, gpus float64) float64 {
	return w.GetCpu()*cpus + w.GetMemory()*memoryMB/1024 + w.GetGpu()*gpus
}

// Thousandths is Of in thousandths of a billing unit, as a job is charged.
func (w *BillingConfig) Thousandths(cpus, memoryMB, gpus float64) uint64 {
	return uint64(min(math.Round(1000*w.Of(cpus, memoryMB, gpus)), limits.Billing))
}

// OfTotals is Thousandths for whole GPUs.
func (w *BillingConfig) OfTotals(t *Totals) uint64 {
	return w.Thousandths(float64(t.GetCpus()), float64(t.GetMemoryMb()), float64(t.GetGpus()))
}
