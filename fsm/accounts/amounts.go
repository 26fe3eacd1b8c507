package accounts

import (
	"iter"
	"math/bits"
	"strings"

	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
)

// Amounts is a number for each trackable resource, by the names of rpc.Tres. Its zero value has none of any. In what
// jobs hold, and only there, billing is in thousandths.
type Amounts struct {
	CPUs, MemoryMB, Nodes, Billing int64
	other                          resource.Counts
}

// thousand is one, where a number is in thousandths.
const thousand = 1000

// With returns the amounts with so much more of one resource.
func (a Amounts) With(tres string, more int64) Amounts {
	switch tres {
	case rpc.TresCPU:
		a.CPUs += more
	case rpc.TresMemory:
		a.MemoryMB += more
	case rpc.TresNode:
		a.Nodes += more
	case rpc.TresBilling:
		a.Billing += more
	default:
		a.other = a.other.Plus(resource.Count(resource.Tres(tres), more))
	}
	return a
}

// WithGres returns the amounts with more of a generic resource or of GPUs, which also count under any type.
func (a Amounts) WithGres(name, kind string, more int64) Amounts {
	if kind != "" {
		a = a.With(rpc.GresTres(name, kind), more)
	}
	return a.With(rpc.GresTres(name, ""), more)
}

// WithLicenses returns the amounts with the seats of some licences.
func (a Amounts) WithLicenses(licenses []*rpc.License) Amounts {
	for _, license := range licenses {
		a = a.With("license/"+strings.ToLower(license.Name), int64(license.Count))
	}
	return a
}

// Of returns the amount of one resource.
func (a Amounts) Of(tres string) int64 {
	switch tres {
	case rpc.TresCPU:
		return a.CPUs
	case rpc.TresMemory:
		return a.MemoryMB
	case rpc.TresNode:
		return a.Nodes
	case rpc.TresBilling:
		return a.Billing
	}
	return a.other.Of(resource.Tres(tres))
}

// All yields each resource whose amount is not zero, in the order in which Slurm lists them.
func (a Amounts) All() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for _, tres := range [...]string{rpc.TresCPU, rpc.TresMemory, rpc.TresNode, rpc.TresBilling} {
			if n := a.Of(tres); n != 0 && !yield(tres, n) {
				return
			}
		}
		for name, n := range a.other.All() {
			if !yield(name.Label, n) {
				return
			}
		}
	}
}

// Map returns what a function makes of each amount that is not zero.
func (a Amounts) Map(f func(tres string, amount int64) int64) (mapped Amounts) {
	for tres, n := range a.All() {
		mapped = mapped.With(tres, f(tres, n))
	}
	return mapped
}

// Plus returns the sum.
func (a Amounts) Plus(b Amounts) Amounts {
	return Amounts{a.CPUs + b.CPUs, a.MemoryMB + b.MemoryMB, a.Nodes + b.Nodes, a.Billing + b.Billing, a.other.Plus(b.other)}
}

// Minus returns the difference.
func (a Amounts) Minus(b Amounts) Amounts {
	return Amounts{a.CPUs - b.CPUs, a.MemoryMB - b.MemoryMB, a.Nodes - b.Nodes, a.Billing - b.Billing, a.other.Minus(b.other)}
}

// IsZero reports whether there is none of any resource.
func (a Amounts) IsZero() bool { return a.CPUs|a.MemoryMB|a.Nodes|a.Billing == 0 && a.other.IsZero() }

// List returns the amounts, which must not be negative, as messages.
func (a Amounts) List() (list []*rpc.Tres) {
	for tres, n := range a.All() {
		list = append(list, &rpc.Tres{Name: tres, Count: uint64(n)})
	}
	return list
}

// AmountsOf is the inverse of [Amounts.List].
func AmountsOf(list []*rpc.Tres) (a Amounts) {
	for _, tres := range list {
		a = a.With(tres.Name, int64(tres.Count))
	}
	return a
}

// onNode returns what an allocation holds, with its GPUs under those of their types that are given. Nothing limits a job's
// use of a GPU of which it has shards, so that counts as a GPU.
func onNode(allocation *rpc.Allocation, gpuTypes []string) Amounts {
	held := Amounts{CPUs: int64(allocation.Cpus), MemoryMB: int64(allocation.MemoryMb), Nodes: 1}
	withGPU := func(gpu int) {
		kind := ""
		if gpu < len(gpuTypes) {
			kind = gpuTypes[gpu]
		}
		held = held.WithGres(rpc.GPU, kind, 1)
	}
	var whole resource.GPUSet
	for _, gpu := range allocation.GpuIndexes {
		whole |= 1 << gpu
		withGPU(int(gpu))
	}
	for gpu, shards := range allocation.GpuShards {
		if shards > 0 && !whole.Has(gpu) {
			withGPU(gpu)
			held = held.WithGres(rpc.Shard, "", int64(shards))
		}
	}
	for _, gres := range allocation.Gres {
		held = held.WithGres(gres.Name, gres.Type, int64(min(gres.Count, mostAmount)))
	}
	return held
}

// TypedGPUs returns the part of some amounts that an attempt records as its typed_gpus.
func (a Amounts) TypedGPUs() (list []*rpc.Tres) {
	for name, n := range a.other.All() {
		if strings.HasPrefix(name.Label, rpc.TresGPU+":") {
			list = append(list, &rpc.Tres{Name: name.Label, Count: uint64(n)})
		}
	}
	return list
}

// mostAmount is what one job's amounts are cut off at, so that sums of them do not overflow.
const mostAmount = 1 << 53

// scaled returns a × b / by, rounded up, or mostAmount.
func scaled(a, b, by int64) int64 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if high >= uint64(by) {
		return mostAmount
	}
	quotient, rest := bits.Div64(high, low, uint64(by))
	return int64(min(min(quotient, mostAmount)+min(rest, 1), mostAmount))
}

// unitOf returns what counts as one of a resource in what jobs hold.
func unitOf(tres string) int64 {
	if tres == rpc.TresBilling {
		return thousand
	}
	return 1
}

// Factor is a usage factor, in thousandths.
type Factor uint32

// FactorOf returns the factor that a stored one stands for.
func FactorOf(thousandths *uint32) Factor {
	if thousandths == nil {
		return thousand
	}
	return Factor(*thousandths)
}

// FactorOfAttempt returns the factor at which an attempt is charged.
func FactorOfAttempt(attempt *rpc.Attempt) Factor {
	if attempt.ChargeTerms == nil {
		return thousand
	}
	return FactorOf(attempt.ChargeTerms.UsageFactorThousandths)
}

// Rate returns what holding so much of a resource costs each second, in thousandths.
func (f Factor) Rate(tres string, held int64) int64 { return scaled(held, int64(f), unitOf(tres)) }

// cost returns what holding so much of a resource for so many seconds costs, as the resource times seconds.
func (f Factor) cost(tres string, held, seconds int64) int64 {
	return scaled(f.Rate(tres, held), seconds, thousand)
}

// Cost returns what holding some resources for so many seconds costs, as each resource times seconds.
func (f Factor) Cost(held Amounts, seconds int64) Amounts {
	return held.Map(func(tres string, n int64) int64 { return f.cost(tres, n, seconds) })
}
