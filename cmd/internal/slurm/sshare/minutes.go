package sshare

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc"
)

func (r row) minuteLimits() string {
	var items []string
	for _, a := range r.Balance.GetAllowances() {
		if a.Grant == nil {
			items = append(items, fmt.Sprintf("%s=%d", a.Tres, a.LimitSeconds/60))
		}
	}
	return strings.Join(items, ",")
}

// inMinutes lists resources times seconds as minutes. As in Slurm, the first four are there even when they are zero.
func (r row) inMinutes(seconds []*rpc.Tres) string {
	if r.Balance == nil {
		return ""
	}
	names, minutes := []string{rpc.TresCPU, rpc.TresMemory, rpc.TresNode, rpc.TresBilling}, map[string]uint64{}
	for _, tres := range seconds {
		if minutes[tres.Name] = tres.Count / 60; !slices.Contains(names, tres.Name) {
			names = append(names, tres.Name)
		}
	}
	for i, name := range names {
		names[i] = fmt.Sprintf("%s=%d", name, minutes[name])
	}
	return strings.Join(names, ",")
}
