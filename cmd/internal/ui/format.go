package ui

import (
	"fmt"
	"html/template"
	"reflect"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

// formats are the functions that templates may call.
var formats = template.FuncMap{
	"count": count, "size": size, "span": span, "moment": moment, "words": words, "join": strings.Join,
	"percent": func(fraction float64) string { return strconv.FormatFloat(100*fraction, 'f', 0, 64) + "%" },
	"length": func(fraction float64) string {
		return strconv.FormatFloat(100*min(max(fraction, 0), 1), 'f', 2, 64) + "%"
	},
	"hosts": func(allocations []*rpc.Allocation) string {
		return hostlist.Compress(view.Each(allocations, (*rpc.Allocation).GetNode))
	},
	"until": func(t *timestamppb.Timestamp) string { return "in " + span(time.Until(t.AsTime())) },
}

// words turns a name such as NODE_FAIL into words.
func words(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", " ")) }

// count writes a whole number of any type with its thousands marked.
func count(number reflect.Value) string {
	digits := fmt.Sprint(number)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// size writes MiB in the largest unit that they fill.
func size(mib uint64) string {
	value, units := float64(mib), []string{"MiB", "GiB", "TiB", "PiB"}
	for ; value >= 1024 && len(units) > 1; units = units[1:] {
		value /= 1024
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + " " + units[0]
}

const day = 24 * time.Hour

// span writes a duration in its two largest units.
func span(d time.Duration) string {
	two := func(large time.Duration, largeName string, small time.Duration, smallName string) string {
		if d%large < small {
			return fmt.Sprintf("%d%s", d/large, largeName)
		}
		return fmt.Sprintf("%d%s %d%s", d/large, largeName, d%large/small, smallName)
	}
	switch {
	case d == view.Unlimited:
		return "no limit"
	case d >= day:
		return two(day, "d", time.Hour, "h")
	case d >= time.Hour:
		return two(time.Hour, "h", time.Minute, "m")
	case d >= time.Minute:
		return two(time.Minute, "m", time.Second, "s")
	}
	return fmt.Sprintf("%ds", max(d, 0)/time.Second)
}

// moment writes a time as the commands do, in the zone of the host.
func moment(t *timestamppb.Timestamp) string {
	if t == nil {
		return "–"
	}
	return t.AsTime().Local().Format(time.DateTime)
}

// gauge is how much of something is in use.
type gauge struct{ Used, Total uint64 }

func (g *gauge) add(used, total uint64) { g.Used, g.Total = g.Used+used, g.Total+total }

// Fraction is between 0 and 1.
func (g gauge) Fraction() float64 { return min(float64(g.Used)/float64(max(g.Total, 1)), 1) }

// load is how much of some nodes jobs hold.
type load struct{ CPUs, Memory, GPUs gauge }

func (l *load) add(node *rpc.Node) {
	l.CPUs.add(uint64(node.AllocatedCpus), uint64(node.Hardware.GetCpus()))
	l.Memory.add(node.AllocatedMemoryMb, node.Hardware.GetMemoryMb())
	l.GPUs.add(uint64(len(node.AllocatedGpuIndexes)), uint64(len(node.Hardware.GetGpuTypes())))
}
