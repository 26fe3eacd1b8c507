package sacctmgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

const eventFormat = "Cluster,NodeName,Start,End,State,Reason,User"

// An event is a time in which a node was out of service. One without a node is a time in which the cluster kept its size.
type event struct {
	start, end *timestamppb.Timestamp
	node       *rpc.NodePeriod
	size       *rpc.Totals
	// members returns the host list of the cluster's nodes. It is costly, and seldom asked for.
	members func() string
}

// eventQuery is the words after "show event".
type eventQuery struct {
	from, until                   *timestamppb.Timestamp
	ofCluster, ofNodes, open      bool
	nodes, states, reasons, users []string
	minCPUs, maxCPUs              uint64
	format                        string
}

func isEvents(args []string) bool { return len(args) > 0 && notation.Abbreviates(args[0], "events", 1) }

func (s *command) parseEventQuery(words []string, now time.Time) (eventQuery, error) {
	q, allTime := eventQuery{ofCluster: true, ofNodes: true, maxCPUs: 1<<64 - 1}, false
	for _, word := range words {
		a, assigns := parseAssignment(word)
		var err error
		switch {
		case !assigns && (strings.EqualFold(word, "where") || a.is("All_Clusters", 5)):
		case !assigns && a.is("All_Time", 5):
			allTime = true
		case !assigns:
			err = q.add(assignment{key: "Nodes", value: word}, now)
		case a.is("Clusters", 1):
			err = s.NameClusters(a.value)
		default:
			err = q.add(a, now)
		}
		if err != nil {
			return q, err
		}
	}
	if q.nodes != nil || q.states != nil || q.reasons != nil || q.users != nil || q.open {
		q.ofCluster = false
	}
	switch {
	case q.from != nil || allTime:
	case q.states != nil:
		q.open = true
	default:
		q.from = timestamppb.New(time.Date(now.Year(), now.Month(), now.Day()-1, 0, 0, 0, 0, now.Location()))
	}
	return q, nil
}

func (q *eventQuery) add(a assignment, now time.Time) (err error) {
	moment := func() (*timestamppb.Timestamp, error) {
		t, err := notation.ParsePast(a.value, now)
		return timestamppb.New(t), err
	}
	// An empty value, as from an unset shell variable, must match nothing rather than everything.
	list := strings.Split(a.value, ",")
	switch {
	case a.is("Start", 5):
		q.from, err = moment()
	case a.is("End", 2):
		q.until, err = moment()
	case a.is("Events", 2):
		q.ofCluster, q.ofNodes, err = parseEventKinds(list)
	case a.is("Nodes", 1), a.is("NodeNames", 5):
		list, err = hostlist.Expand(a.value)
		q.nodes = append(append(q.nodes, ""), list...)
	case a.is("States", 4):
		list, err = parseEventStates(list)
		q.states = append(q.states, list...)
	case a.is("Reason", 1):
		q.reasons = append(append(q.reasons, a.value), list...)
	case a.is("Users", 1):
		q.users = append(q.users, list...)
	case a.is("MinCPUs", 2):
		q.minCPUs, err = parseCPUs(a.value)
	case a.is("MaxCPUs", 2):
		q.maxCPUs, err = parseCPUs(a.value)
	case a.is("CondFlags", 2):
		if q.open = true; !strings.EqualFold(a.value, "Open") {
			err = errors.New("the only flag is Open")
		}
	case a.is("Format", 1):
		q.format += a.value + ","
	default:
		return console.Exit(1, " Unknown condition: "+a.key+"="+a.value)
	}
	if err != nil {
		return fmt.Errorf("%s=%s: %w", a.key, a.value, err)
	}
	return nil
}

func parseCPUs(text string) (uint64, error) {
	cpus, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, errors.New("it must be a number")
	}
	return cpus, nil
}

func parseEventKinds(list []string) (ofCluster, ofNodes bool, err error) {
	for _, kind := range list {
		switch {
		case notation.Abbreviates(kind, "Cluster", 1):
			ofCluster = true
		case notation.Abbreviates(kind, "Node", 1):
			ofNodes = true
		default:
			return false, false, errors.New("the events are Cluster and Node")
		}
	}
	return ofCluster, ofNodes, nil
}

// eventStates has Slurm's name for each condition of a node, and that condition's part of StateRaw.
var eventStates = map[rpc.NodeCondition]struct {
	name string
	raw  uint32
}{
	rpc.NodeCondition_NODE_CONDITION_DOWN:           {"DOWN", 0x1},
	rpc.NodeCondition_NODE_CONDITION_DRAINED:        {"DRAIN", 0x200},
	rpc.NodeCondition_NODE_CONDITION_NOT_RESPONDING: {"NO_RESPOND", 0x800},
	rpc.NodeCondition_NODE_CONDITION_REBOOTING:      {"REBOOT", 0x100000},
	rpc.NodeCondition_NODE_CONDITION_POWERED_DOWN:   {"POWERED_DOWN", 0x1000},
}

func parseEventStates(list []string) (states []string, err error) {
	aliases := map[string]string{"DRAINED": "DRAIN", "DRAINING": "DRAIN", "NOT_RESPONDING": "NO_RESPOND", "POWER_DOWN": "POWERED_DOWN"}
	var known []string
	for _, condition := range slices.Sorted(maps.Keys(eventStates)) {
		known = append(known, eventStates[condition].name)
	}
	for _, name := range list {
		name = strings.ToUpper(name)
		if name = cmp.Or(aliases[name], name); !slices.Contains(known, name) {
			return nil, errors.New("the states are " + strings.Join(known, ", "))
		}
		states = append(states, name)
	}
	return states, nil
}

func (q eventQuery) picks(e event) bool {
	mark, cpus := e.node.GetMark(), uint64(e.size.GetCpus())
	inState := func(condition rpc.NodeCondition) bool { return slices.Contains(q.states, eventStates[condition].name) }
	return (!q.open || e.end == nil) && q.minCPUs <= cpus && cpus <= q.maxCPUs &&
		matches(q.nodes, e.node.GetName()) && matches(q.reasons, mark.GetReason()) &&
		(q.states == nil || slices.ContainsFunc(e.node.GetConditions(), inState)) &&
		(q.users == nil || mark.GetActor() != "" && (matches(q.users, mark.GetActor()) || matches(q.users, fmt.Sprint(mark.GetActorUid()))))
}

func (s *command) showEvents(ctx context.Context, words []string) error {
	style := view.NewStyle(s.Console)
	q, err := s.parseEventQuery(words, style.Now)
	if err != nil {
		return err
	}
	config, err := view.Config(ctx, s.Console)
	if err != nil {
		return err
	}
	request := &rpc.ListPeriodsRequest{StartTime: q.from, EndTime: q.until, Kinds: []rpc.PeriodKind{rpc.PeriodKind_PERIOD_KIND_OUT_OF_SERVICE}}
	if q.ofCluster {
		request.Kinds = append(request.Kinds, rpc.PeriodKind_PERIOD_KIND_IN_SERVICE)
	}
	var periods []*rpc.Period
	var events []event
	_, err = view.Periods(ctx, s.Console, style, request, func(period *rpc.Period) {
		periods = append(periods, period)
		if node := period.GetNode(); q.ofNodes && len(node.GetConditions()) > 0 {
			events = append(events, event{start: period.GetStartTime(), end: period.GetEndTime(), node: node, size: node.GetSize()})
		}
	})
	if err != nil {
		return err
	}
	if q.ofCluster {
		events = append(clusterEvents(periods, q.from, q.until), events...)
	}
	events = slices.DeleteFunc(events, func(e event) bool { return !q.picks(e) })
	slices.SortStableFunc(events, func(a, b event) int { return a.start.AsTime().Compare(b.start.AsTime()) })
	return printRows(s, "events", eventFields(config.GetConfig().GetName(), style), cmp.Or(q.format, eventFormat), events)
}

func eventFields(cluster string, style *view.Style) table.Set[event] {
	column := table.Column[event]
	either := func(ofCluster string, ofNode func(*rpc.NodePeriod) string) func(event) string {
		return func(e event) string {
			if e.node == nil {
				return ofCluster
			}
			return ofNode(e.node)
		}
	}
	return table.Set[event]{Fields: []table.Field[event]{
		column("Cluster", 10, func(event) string { return cluster }),
		column("ClusterNodes=Cluster Nodes", 20, func(e event) string {
			if e.node != nil {
				return ""
			}
			return e.members()
		}),
		column("NodeName", -15, func(e event) string { return e.node.GetName() }),
		column("Start/TimeStart=TimeStart", 19, func(e event) string { return style.Time(e.start, "Unknown") }),
		column("End/TimeEnd=TimeEnd", 19, func(e event) string { return style.Time(e.end, "Unknown") }),
		column("Duration", 13, func(e event) string { return notation.Long(style.Between(e.start, e.end)) }),
		column("Event", 7, either("Cluster", func(*rpc.NodePeriod) string { return "Node" })),
		column("EventRaw", 8, either("1", func(*rpc.NodePeriod) string { return "2" })),
		column("State", 6, either("", eventState)),
		column("StateRaw", 8, either("0", eventStateRaw)),
		column("Reason", 30, either("Cluster Registered TRES", func(n *rpc.NodePeriod) string { return n.GetMark().GetReason() })),
		column("User", 10, either("", eventUser)),
		column("TRES", 20, event.tres),
	}}
}

// eventState returns a node's state as sinfo abbreviates it, in capitals.
func eventState(n *rpc.NodePeriod) string {
	has := func(condition rpc.NodeCondition) bool { return slices.Contains(n.GetConditions(), condition) }
	state := "IDLE"
	switch {
	case has(rpc.NodeCondition_NODE_CONDITION_REBOOTING):
		return "BOOT^"
	case has(rpc.NodeCondition_NODE_CONDITION_DOWN) && n.GetMark().GetActor() != "":
		state = "DOWN"
	case has(rpc.NodeCondition_NODE_CONDITION_DRAINED):
		state = "DRAIN"
	case has(rpc.NodeCondition_NODE_CONDITION_DOWN):
		state = "DOWN"
	}
	switch {
	case has(rpc.NodeCondition_NODE_CONDITION_POWERED_DOWN):
		return state + "~"
	case has(rpc.NodeCondition_NODE_CONDITION_NOT_RESPONDING):
		return state + "*"
	}
	return state
}

func eventStateRaw(n *rpc.NodePeriod) string {
	const idle = 0x2
	var raw uint32
	for _, condition := range n.GetConditions() {
		raw |= eventStates[condition].raw
	}
	if !slices.Contains(n.GetConditions(), rpc.NodeCondition_NODE_CONDITION_DOWN) {
		raw |= idle
	}
	return fmt.Sprint(raw)
}

func eventUser(n *rpc.NodePeriod) string {
	if n.GetMark().GetActor() == "" {
		return "quorate"
	}
	return fmt.Sprintf("%s(%d)", n.GetMark().GetActor(), n.GetMark().GetActorUid())
}

func (e event) tres() string {
	text := fmt.Sprint("cpu=", e.size.GetCpus())
	if e.size.GetGpus() > 0 {
		text += fmt.Sprint(",gres/gpu=", e.size.GetGpus())
	}
	text += fmt.Sprintf(",mem=%dM", e.size.GetMemoryMb())
	if e.node == nil {
		text += fmt.Sprint(",node=", e.size.GetNodes())
	}
	return text
}
