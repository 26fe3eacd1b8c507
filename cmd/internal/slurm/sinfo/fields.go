package sinfo

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
)

type (
	field = table.Field[*group]
	node  = view.Node
)

const notApplicable = "n/a"

func fields() table.Set[*group] {
	constant := table.Constant[*group]
	features := func(n node) string { return view.OrNull(strings.Join(n.GetFeatures(), ",")) }
	refused := []table.Refusal{{Names: "Port", Why: "nodes connect to the controllers, so no port is configured for them"}}
	return table.Set[*group]{Noun: "node", Refused: refused, Fields: []field{
		ofPartition("%P Partition PARTITION", func(p view.Partition) string {
			if p.GetDefault() {
				return p.GetName() + "*"
			}
			return p.GetName()
		}),
		ofPartition("%R PartitionName PARTITION", view.Partition.GetName),
		table.Number("- PartitionOrder ORDER", func(g *group) int { return g.position }),
		ofPartition("%a Available AVAIL", func(p view.Partition) string { return strings.TrimSuffix(strings.ToLower(p.State()), "ive") }),
		ofPartition("%g Groups GROUPS", func(p view.Partition) string { return cmp.Or(strings.Join(p.GetAllowGroups(), ","), "all") }),
		limit("%l Time TIMELIMIT", "infinite", view.Partition.Limit),
		limit("%L DefaultTime DEFAULTTIME", notApplicable, func(p view.Partition) time.Duration {
			return cmp.Or(p.GetDefaultTime().AsDuration(), view.Unlimited)
		}),
		ofPartition("%h OverSubscribe OVERSUBSCRIBE", view.Partition.OverSubscribe),
		ofPartition("%M PreemptMode PREEMPT_MODE", view.Partition.PreemptMode),
		table.Number("%p PriorityTier PRIO_TIER", func(g *group) uint32 { return g.partition.GetTier() }),
		table.Number("%I PriorityJobFactor PRIO_JOB_FACTOR", func(g *group) uint32 { return g.partition.GetPriority() }),

		summed("%N NodeList NODELIST", view.Names),
		summed("%D Nodes NODES", func(nodes []node) string { return strconv.Itoa(len(nodes)) }).
			By(func(g *group) int64 { return int64(len(g.nodes)) }),
		summed("%A NodeAI NODES(A/I)", func(nodes []node) string {
			t := view.CountNodes(nodes)
			return fmt.Sprintf("%d/%d", t.Allocated, t.Idle)
		}),
		summed("%F NodeAIOT NODES(A/I/O/T)", func(nodes []node) string { return view.CountNodes(nodes).String() }),
		summed("%C CPUsState CPUS(A/I/O/T)", func(nodes []node) string { return view.CountCPUs(nodes).String() }),

		ofNode("%n NodeHost HOSTNAMES", node.GetName),
		ofNode("%o NodeAddr NODE_ADDR", node.Host),
		condition("%t StateCompact STATE", func(c view.Condition) string { return c.Short }),
		condition("%T StateLong STATE", func(c view.Condition) string { return c.Long }),
		ofNode("- StateComplete STATECOMPLETE", func(n node) string { return strings.ToLower(strings.Join(n.States(), "+")) }),
		ofNode("%E Reason REASON", func(n node) string { return cmp.Or(n.Mark().GetReason(), "none") }),
		ofNode("%u User USER", node.Actor),
		ofNode("%U UserLong USER", func(n node) string {
			if n.Mark().GetActor() == "" {
				return n.Actor()
			}
			return fmt.Sprintf("%s(%d)", n.Actor(), n.Mark().GetActorUid())
		}),
		table.Text("%H TimeStamp TIMESTAMP", func(g *group) string { return g.style.Time(g.first().Mark().GetTime(), "Unknown") }),
		ofNode("%f Features AVAIL_FEATURES", features),
		ofNode("%b features_act ACTIVE_FEATURES", features),
		ofNode("%G Gres GRES", node.Gres),
		ofNode("- GresUsed GRES_USED", node.GresUsed),
		ofNode("- AllocMem ALLOCMEM", func(n node) string { return strconv.FormatUint(n.GetAllocatedMemoryMb(), 10) }),
		ofNode("%i Reservation RESERVATION", node.GetReservation),
		ofNode("%v Version VERSION", func(n node) string { return cmp.Or(n.GetAgent().GetVersion(), "N/A") }),

		least("%c CPUs CPUS", func(n node) uint64 { return uint64(n.GetHardware().GetCpus()) }),
		least("%m Memory MEMORY", func(n node) uint64 { return n.GetHardware().GetMemoryMb() }),
		least("%w Weight WEIGHT", func(n node) uint64 { return uint64(n.GetWeight()) }),
		least("%X Sockets SOCKETS", sockets),
		least("%Y Cores CORES", cores),
		least("%Z Threads THREADS", threads),
		table.Text("%z SocketCoreThread S:C:T", func(g *group) string {
			return g.least(sockets) + ":" + g.least(cores) + ":" + g.least(threads)
		}),

		constant("%s Size JOB_SIZE", "1-infinite"),
		constant("%r Root ROOT", "no"),
		ofPartition("%S AllocNodes ALLOCNODES", func(p view.Partition) string { return cmp.Or(p.GetAllowHosts(), "all") }),
		ofNode("- Comment COMMENT", func(n node) string { return view.OrNull(n.GetNotes().GetComment()) }),
		ofNode("- Extra EXTRA", func(n node) string { return view.OrNull(n.GetNotes().GetExtra()) }),
		constant("%B MaxCPUsPerNode MAX_CPUS_PER_NODE", "UNLIMITED"),
		least("%d Disk TMP_DISK", func(n node) uint64 { return n.GetHardware().GetTmpDiskMb() }),
		measured("%e FreeMem FREE_MEM", node.FreeMemory, func(n node) int64 { return int64(n.GetLoad().GetFreeMemoryMb()) }),
		measured("%O CPUsLoad CPU_LOAD", node.CPULoad, func(n node) int64 { return int64(math.Round(100 * n.GetLoad().GetCpuLoad())) }),
		constant("%V Cluster CLUSTER", "N/A"),
	}}
}

func ofPartition(spec string, get func(view.Partition) string) field {
	return table.Text(spec, func(g *group) string {
		if g.partition.PartitionConfig == nil { // It is private.
			return notApplicable
		}
		return get(g.partition)
	})
}

func limit(spec, none string, get func(view.Partition) time.Duration) field {
	return ofPartition(spec, func(p view.Partition) string {
		if get(p) == view.Unlimited {
			return none
		}
		return notation.Short(get(p))
	}).By(func(g *group) int64 { return int64(get(g.partition)) })
}

// ofNode returns a field on which all the nodes of a line agree.
func ofNode(spec string, get func(node) string) field {
	return table.Text(spec, func(g *group) string { return get(g.first()) })
}

// condition returns a field that holds the state of a line's nodes.
func condition(spec string, get func(view.Condition) string) field {
	of := func(g *group) view.Condition {
		if len(g.nodes) == 0 {
			return view.Condition{Short: notApplicable, Long: notApplicable}
		}
		return g.nodes[0].Condition()
	}
	return table.Text(spec, func(g *group) string { return get(of(g)) }).By(func(g *group) int64 { return of(g).Rank })
}

// summed returns a field that lists or counts the nodes of a line.
func summed(spec string, get func([]node) string) field {
	return table.Text(spec, func(g *group) string {
		if g.probe {
			return ""
		}
		return get(g.nodes)
	})
}

// least returns a field on which the nodes of a line may differ, except with --exact.
func least(spec string, get func(node) uint64) field {
	return table.Text(spec, func(g *group) string { return g.least(get) }).By(func(g *group) int64 {
		low, _ := g.extremes(get)
		return int64(low)
	})
}

// measured returns a field that holds the range of something that nodes measure, over those of a line that have said it.
func measured(spec string, text func(node) string, value func(node) int64) field {
	ends := func(g *group) (low, high node) {
		known := slices.DeleteFunc(slices.Clone(g.nodes), func(n node) bool { return n.GetLoad() == nil })
		if len(known) == 0 {
			return node{}, node{}
		}
		order := func(a, b node) int { return cmp.Compare(value(a), value(b)) }
		return slices.MinFunc(known, order), slices.MaxFunc(known, order)
	}
	return table.Text(spec, func(g *group) string {
		if g.probe && !g.exact {
			return ""
		}
		low, high := ends(g)
		if value(low) == value(high) {
			return text(low)
		}
		return text(low) + "-" + text(high)
	}).By(func(g *group) int64 {
		low, _ := ends(g)
		return value(low)
	})
}

// least writes the lowest value of any node, with a + if some have more.
func (g *group) least(get func(node) uint64) string {
	if g.probe && !g.exact {
		return ""
	}
	low, high := g.extremes(get)
	if low < high {
		return strconv.FormatUint(low, 10) + "+"
	}
	return strconv.FormatUint(low, 10)
}

func (g *group) extremes(get func(node) uint64) (low, high uint64) {
	for i, n := range g.nodes {
		if i == 0 {
			low = get(n)
		}
		low, high = min(low, get(n)), max(high, get(n))
	}
	return low, high
}

func sockets(n node) uint64 { count, _, _ := n.Layout(); return uint64(count) }
func cores(n node) uint64   { _, count, _ := n.Layout(); return uint64(count) }
func threads(n node) uint64 { _, _, count := n.Layout(); return uint64(count) }

func reservationFields(style *view.Style) table.Set[view.Reservation] {
	text := table.Text[view.Reservation]
	return table.Set[view.Reservation]{Noun: "reservation", Fields: []table.Field[view.Reservation]{
		text("%n - RESV_NAME", view.Reservation.GetName),
		text("%t - STATE", func(r view.Reservation) string { return r.State(style.Now) }),
		text("%S - START_TIME", func(r view.Reservation) string { return style.Time(r.GetStartTime(), "") }),
		text("%e - END_TIME", func(r view.Reservation) string { return style.Time(r.GetEndTime(), "") }),
		text("%l - DURATION", func(r view.Reservation) string { return notation.Long(r.Duration()) }).Whole(),
		text("%N - NODELIST", view.Reservation.GetNodes),
	}}
}
