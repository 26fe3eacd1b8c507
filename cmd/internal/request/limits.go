package request

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// Propagate says which of the origin's resource limits a job inherits. The zero value passes on all but MEMLOCK. InfiniBand
// needs more locked memory than a login host usually allows, so that limit stays the node's.
type Propagate struct {
	// Only replaces that choice with Names, which may be empty.
	Only  bool
	Names []string
}

// ParsePropagate reads ALL, NONE, or a list of limits such as NOFILE. An empty list means ALL.
func ParsePropagate(list string) (Propagate, error) {
	chosen := Propagate{Only: true}
	for word := range strings.SplitSeq(strings.ToUpper(list), ",") {
		name := strings.TrimPrefix(word, "RLIMIT_")
		known := slices.Contains(limits.Resources, name)
		switch {
		case word == "ALL" || list == "":
			return Propagate{Only: true, Names: limits.Resources}, nil
		case known && !slices.Contains(chosen.Names, name):
			chosen.Names = append(chosen.Names, name)
		case !known && word != "NONE":
			last := len(limits.Resources) - 1
			return Propagate{}, fmt.Errorf("%.40q is not one of ALL, NONE, %s and %s", word, strings.Join(limits.Resources[:last], ", "), limits.Resources[last])
		}
	}
	return chosen, nil
}

// pick returns copies of the limits that the job inherits.
func (p Propagate) pick(current []*rpc.ResourceLimit) []*rpc.ResourceLimit {
	names := slices.DeleteFunc(slices.Clone(limits.Resources), func(name string) bool { return name == "MEMLOCK" })
	if p.Only {
		names = p.Names
	}
	var picked []*rpc.ResourceLimit
	for _, name := range names {
		if i := slices.IndexFunc(current, func(l *rpc.ResourceLimit) bool { return l.GetName() == name }); i >= 0 {
			picked = append(picked, proto.CloneOf(current[i]))
		}
	}
	return picked
}
