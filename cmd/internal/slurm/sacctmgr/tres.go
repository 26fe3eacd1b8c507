package sacctmgr

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
)

// amounts points at a limit on each resource. If the first four are nil, the list has all of them.
type amounts struct {
	cpus, gpus, nodes **uint32
	memory            **uint64
	list              *[]*rpc.Tres
}

func (a amounts) counts() map[string]**uint32 {
	if a.cpus == nil {
		return nil
	}
	return map[string]**uint32{rpc.TresCPU: a.cpus, rpc.TresGPU: a.gpus, rpc.TresNode: a.nodes}
}

// all returns the limits in order of name.
func (a amounts) all() []*rpc.Tres {
	all := slices.Clone(*a.list)
	for name, count := range a.counts() {
		if *count != nil {
			all = append(all, &rpc.Tres{Name: name, Count: uint64(**count)})
		}
	}
	if a.memory != nil && *a.memory != nil {
		all = append(all, &rpc.Tres{Name: rpc.TresMemory, Count: **a.memory})
	}
	slices.SortFunc(all, func(a, b *rpc.Tres) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func formatAmount(tres *rpc.Tres) string {
	if tres.Name == rpc.TresMemory {
		return units.FormatMiB(tres.Count)
	}
	return strconv.FormatUint(tres.Count, 10)
}

func (a amounts) String() string {
	var items []string
	for _, tres := range a.all() {
		items = append(items, tres.Name+"="+formatAmount(tres))
	}
	return strings.Join(items, ",")
}

// get returns the limit on one resource, or "".
func (a amounts) get(name string) string {
	for _, tres := range a.all() {
		if tres.Name == name {
			return formatAmount(tres)
		}
	}
	return ""
}

// set changes the limits that a list such as cpu=4,mem=-1 names, and leaves the others.
func (a amounts) set(list string) error {
	if list == "-1" {
		for _, tres := range a.all() {
			a.put(tres.Name, nil)
		}
		return nil
	}
	for item := range strings.SplitSeq(strings.ToLower(list), ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(item), "=")
		count, err := parseAmount(name, value)
		if err != nil {
			return err
		}
		if a.counts()[name] != nil && count != nil && *count > math.MaxUint32 {
			return fmt.Errorf("a limit on %s may be at most %d", name, uint32(math.MaxUint32))
		}
		a.put(name, count)
	}
	return nil
}

func parseAmount(name, value string) (*uint64, error) {
	kind, rest, _ := strings.Cut(name, "/")
	known := slices.Contains([]string{rpc.TresCPU, rpc.TresMemory, rpc.TresNode, rpc.TresBilling}, name) || (kind == "gres" || kind == "license") && rest != ""
	switch {
	case !known:
		return nil, fmt.Errorf("%.40q is not one of cpu, mem, node, billing, gres/NAME, gres/NAME:TYPE and license/NAME", name)
	case value == "-1":
		return nil, nil
	case name == rpc.TresMemory:
		size, err := units.ParseMiB(value)
		return &size, err
	}
	count, err := units.ParseCount(value)
	if err != nil {
		return nil, fmt.Errorf("%.40q is not a whole number, or -1 for none", value)
	}
	return &count, nil
}

// put sets the limit on one resource, or with nil removes it.
func (a amounts) put(name string, count *uint64) {
	switch field := a.counts()[name]; {
	case field != nil && count == nil:
		*field = nil
	case field != nil:
		*field = new(uint32(*count))
	case name == rpc.TresMemory && a.memory != nil:
		*a.memory = count
	default:
		*a.list = slices.DeleteFunc(slices.Clone(*a.list), func(tres *rpc.Tres) bool { return tres.Name == name })
		if count != nil {
			*a.list = rpc.InheritTres(*a.list, []*rpc.Tres{{Name: name, Count: *count}})
		}
	}
}

// wholeList returns the setting of all of some amounts.
func wholeList[T any](spec string, width int, of func(T) amounts) setting[T] {
	return setting[T]{spec: spec, width: width, get: func(t T) string { return of(t).String() }, set: plain(func(t T, value string) error { return of(t).set(value) })}
}

// oneResource returns the setting of one of some amounts, under Slurm's older name.
func oneResource[T any](spec, name string, width int, of func(T) amounts) setting[T] {
	return setting[T]{
		spec: spec, width: width, partial: true, get: func(t T) string { return of(t).get(name) },
		set: plain(func(t T, value string) error { return of(t).set(name + "=" + value) }),
	}
}

// resources returns the settings of one set of amounts. The pattern is their spec, with * for TRES.
func resources[T any](pattern string, of func(T) amounts) []setting[T] {
	spec := func(word string) string { return strings.ReplaceAll(pattern, "*", word) }
	return []setting[T]{
		wholeList(spec("TRES"), 13, of), oneResource(spec("CPUs"), rpc.TresCPU, 8, of),
		oneResource(spec("Nodes"), rpc.TresNode, 8, of), oneResource(spec("Mem"), rpc.TresMemory, 7, of),
	}
}

// minutes returns the settings of one list of resources times minutes. The pattern is as for resources.
func minutes[T any](pattern string, width int, list func(T) *[]*rpc.Tres) []setting[T] {
	of := func(t T) amounts { return amounts{list: list(t)} }
	return []setting[T]{
		wholeList(strings.ReplaceAll(pattern, "*", "TRES"), width, of), oneResource(strings.ReplaceAll(pattern, "*", "CPU"), rpc.TresCPU, width-2, of),
	}
}
