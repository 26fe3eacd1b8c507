package fsm

import (
	"crypto/sha256"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// Figures are a job's amounts of memory and time. Tools that size each job give every job its own, so they are no
// part of a Class.ShapeKey.
type Figures struct {
	MemoryMB           uint64 // for each node, CPU or GPU; zero if the job names no amount
	TimeLimit, MinTime int64  // or Unset
	Deadline           int64  // or Never
	SwitchWait         int64
}

// Unset stands for a duration that a job does not give, which is not the same as one of zero.
const Unset = -1

// FiguresOf returns the figures of some resources, which may be nil.
func FiguresOf(r *rpc.Resources) Figures {
	f := Figures{
		MemoryMB:  r.GetMemoryPerNodeMb() | r.GetMemoryPerCpuMb() | r.GetMemoryPerGpuMb(),
		TimeLimit: Unset, MinTime: Unset, Deadline: Never, SwitchWait: Span(r.GetSwitchWait()),
	}
	if r.GetTimeLimit() != nil {
		f.TimeLimit = Span(r.TimeLimit)
	}
	if r.GetMinTime() != nil {
		f.MinTime = Span(r.MinTime)
	}
	if r.GetDeadline() != nil {
		f.Deadline = Nanos(r.Deadline)
	}
	return f
}

// In returns a shallow copy of some resources with these figures. Whether they name an amount of memory, and a
// wait for switches, stays as it is.
func (f Figures) In(r *rpc.Resources) *rpc.Resources {
	if r == nil {
		r = new(rpc.Resources)
	}
	r = table.Edit(r)
	switch {
	case r.GetMemoryPerNodeMb() > 0:
		r.Memory = &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: f.MemoryMB}
	case r.GetMemoryPerCpuMb() > 0:
		r.Memory = &rpc.Resources_MemoryPerCpuMb{MemoryPerCpuMb: f.MemoryMB}
	case r.GetMemoryPerGpuMb() > 0:
		r.Memory = &rpc.Resources_MemoryPerGpuMb{MemoryPerGpuMb: f.MemoryMB}
	}
	r.TimeLimit, r.MinTime, r.Deadline = durationIfSet(f.TimeLimit), durationIfSet(f.MinTime), nil
	if f.Deadline != Never {
		r.Deadline = timestamppb.New(time.Unix(0, f.Deadline))
	}
	if r.SwitchWait != nil {
		r.SwitchWait = durationIfSet(f.SwitchWait)
	}
	return r
}

func durationIfSet(nanos int64) *durationpb.Duration {
	if nanos == Unset {
		return nil
	}
	return durationpb.New(time.Duration(nanos))
}

// digestWithoutFigures is equal for resources that differ only in their figures.
func digestWithoutFigures(r *rpc.Resources) [sha256.Size]byte {
	return sha256.Sum256(mustEncode(nil, Figures{MemoryMB: 1, TimeLimit: Unset, MinTime: Unset, Deadline: Never}.In(r)))
}
