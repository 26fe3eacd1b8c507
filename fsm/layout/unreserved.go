package layout

import (
	"slices"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// Unreserved returns hardware that is offered with what is kept for the system put back, as the node's agent would report it.
func Unreserved(offered *rpc.Hardware) *rpc.Hardware {
	h := table.Edit(offered)
	h.MemoryMb += h.ReservedMemoryMb
	perCore := max(h.ThreadsPerCore, 1)
	if len(h.SocketCores) > 0 {
		h.SocketCores = slices.Clone(h.SocketCores)
		perCore = h.Cpus / sum(h.SocketCores)
		for range h.ReservedCores {
			h.SocketCores[slices.Index(h.SocketCores, slices.Min(h.SocketCores))]++
		}
	}
	h.Cpus, h.ReservedCores = h.Cpus+h.ReservedCores*perCore, 0
	return h
}
