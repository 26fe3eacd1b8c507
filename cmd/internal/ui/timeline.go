package ui

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/recurrence"
)

const (
	nodesPerPage = 48
	// hues is how many colours assets/app.css has for users.
	hues = 6
)

// window is how far ahead the timeline looks, and the time between its marks.
type window struct{ Span, step time.Duration }

// Name is the window's name in an address.
func (w window) Name() string { return span(w.Span) }

var windows = []window{
	{time.Hour, 10 * time.Minute},
	{4 * time.Hour, 30 * time.Minute},
	{8 * time.Hour, time.Hour},
	{day, 3 * time.Hour},
	{3 * day, 12 * time.Hour},
	{7 * day, day},
	{28 * day, 4 * day},
}

type timeline struct {
	Windows []window
	Window  window
	Marks   []string // evenly spaced along the axis
	Rows    []*nodeRow
	Pager   pager
}

// nodeRow is one node's row of the timeline.
type nodeRow struct {
	*rpc.Node
	State nodeState
	// Gap is where the node's last reserved start begins. CPUs that are free before then can only be backfilled.
	Gap    float64
	Blocks []block
	Bands  []block // advance reservations

	intervals []interval
}

// interval is a job's time on one node, counted from now.
type interval struct {
	Ref, Label, Title string
	Hue               uint32
	Reserved          bool

	from, to time.Duration
	cpus     uint32
}

// block is a rectangle that draws an interval, or a part of one. Its sides are fractions of the window and of the
// node's CPUs.
type block struct {
	interval
	Left, Width, Top, Height float64
}

// FitsLabel reports whether a label fits.
func (b block) FitsLabel() bool { return b.Height >= 0.45 && b.Width >= 0.03 }

func (d *Dashboard) timeline(ctx context.Context, v *pageRequest) (*timeline, error) {
	nodes, err := d.cluster.ListNodes(ctx, &rpc.ListNodesRequest{
		Nodes: v.Query.Get("nodes"), Partitions: v.Query.list("partition"), PageSize: nodesPerPage, PageToken: v.Query.pageToken(),
	})
	if err != nil {
		return nil, err
	}
	t, rows := &timeline{Windows: windows, Pager: v.Query.pager(nodes.NextPageToken)}, map[string]*nodeRow{}
	for _, node := range nodes.Nodes {
		rows[node.Name] = &nodeRow{Node: node}
		t.Rows = append(t.Rows, rows[node.Name])
	}
	now := nodes.Now.AsTime()
	if len(t.Rows) > 0 {
		if err := d.addJobs(ctx, v, rows, hostlist.Compress(view.Each(nodes.Nodes, (*rpc.Node).GetName)), now); err != nil {
			return nil, err
		}
	}
	t.chooseWindow(v.Query.Get("window"))
	for _, row := range t.Rows {
		row.pack(t.Window.Span)
	}
	return t, d.addReservations(ctx, rows, now, t.Window.Span)
}

// addJobs puts the running jobs and the reserved starts on the rows of the nodes in a host list.
func (d *Dashboard) addJobs(ctx context.Context, v *pageRequest, rows map[string]*nodeRow, nodes string, now time.Time) error {
	add := func(s interval, user, name, when string, allocations []*rpc.Allocation) {
		s.Hue = crc32.ChecksumIEEE([]byte(user)) % hues
		label := s.Label
		for _, allocation := range allocations {
			if nodeRow := rows[allocation.Node]; nodeRow != nil {
				s.cpus, s.Label = allocation.Cpus, label+" "+name
				s.Title = fmt.Sprintf("%s (%s) of %s: %d CPUs on %s, %s", label, name, user, s.cpus, allocation.Node, when)
				nodeRow.intervals = append(nodeRow.intervals, s)
			}
		}
	}
	for job, err := range d.cluster.Jobs(ctx, &rpc.ListJobsRequest{Filter: &rpc.JobFilter{Nodes: nodes, States: statesOf(running)}}) {
		if err != nil {
			return err
		}
		row, end := v.jobRow(job), ahead(job.EndTime, now)
		add(interval{Ref: row.Ref(), Label: row.Label(), to: end}, job.Owner.GetName(), job.Spec.GetName(),
			"running, "+ending(end), row.Current().RemainingAllocations())
	}
	plan, err := d.cluster.ListReservedStarts(ctx, &rpc.ListReservedStartsRequest{Nodes: nodes})
	for _, start := range plan.GetStarts() {
		id, from, to := fmt.Sprint(start.JobId), ahead(start.StartTime, now), ahead(start.EndTime, now)
		add(interval{Ref: id, Label: id, Reserved: true, from: from, to: to}, start.User, start.Name,
			"reserved to start in "+span(from)+", "+ending(to), start.Allocations)
	}
	return err
}

// mostOccurrences bounds the bands of one reservation that repeats.
const mostOccurrences = 48

func (d *Dashboard) addReservations(ctx context.Context, rows map[string]*nodeRow, now time.Time, window time.Duration) error {
	list, err := d.cluster.ListReservations(ctx, new(rpc.ListReservationsRequest))
	for _, r := range list.GetReservations() {
		names, _ := hostlist.Expand(r.Nodes) // the cluster has checked it
		for o := range recurrence.From(r, now.UnixNano(), mostOccurrences) {
			start, end := o.Times()
			title := fmt.Sprintf("Reservation %s, from %s to %s", r.Name, moment(start), moment(end))
			if len(r.Cpus) > 0 {
				title += ", of some cores"
			}
			band, visible := interval{Label: r.Name, Title: title, from: ahead(start, now), to: ahead(end, now)}.within(window)
			for _, name := range names {
				if nodeRow := rows[name]; nodeRow != nil && visible {
					nodeRow.Bands = append(nodeRow.Bands, band)
				}
			}
		}
	}
	return err
}

// ahead returns how far off a time is: zero if it is past, and view.Unlimited if it is unset.
func ahead(t *timestamppb.Timestamp, now time.Time) time.Duration {
	if t == nil {
		return view.Unlimited
	}
	return max(t.AsTime().Sub(now), 0)
}

func ending(end time.Duration) string {
	if end == view.Unlimited {
		return "with no time limit"
	}
	return "ending within " + span(end)
}

// chooseWindow picks the window with this name, or else the shortest that shows most intervals to their end.
func (t *timeline) chooseWindow(name string) {
	ends := []time.Duration{0}
	for _, row := range t.Rows {
		for _, s := range row.intervals {
			if s.to != view.Unlimited {
				ends = append(ends, s.to)
			}
		}
	}
	slices.Sort(ends)
	at := slices.IndexFunc(windows, func(w window) bool { return w.Name() == name })
	if at < 0 {
		at, _ = slices.BinarySearchFunc(windows, ends[len(ends)*4/5], func(w window, end time.Duration) int { return cmp.Compare(w.Span, end) })
	}
	t.Window, t.Marks = windows[min(at, len(windows)-1)], []string{"now"}
	for offset := t.Window.step; offset < t.Window.Span; offset += t.Window.step {
		t.Marks = append(t.Marks, "+"+span(offset))
	}
}

// within returns a block as high as the node, and whether any of it is in the window.
func (s interval) within(window time.Duration) (block, bool) {
	left, right := float64(s.from)/float64(window), float64(min(s.to, window))/float64(window)
	return block{interval: s, Left: left, Width: right - left, Height: 1}, s.from < window
}

// pack draws the intervals so that none overlaps. Taken in order of start, each gets the first CPUs that
// are free by then, in several blocks if those are not together.
func (t *nodeRow) pack(window time.Duration) {
	type lane struct {
		first, cpus uint32
		free        time.Duration
	}
	total := max(t.Hardware.GetCpus(), 1)
	lanes := []lane{{cpus: total}}
	slices.SortStableFunc(t.intervals, func(a, b interval) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(b.to, a.to)) })
	t.State = stateOf(t.Node, slices.ContainsFunc(t.intervals, func(s interval) bool { return s.Reserved }))
	for _, s := range t.intervals {
		b, visible := s.within(window)
		if s.Reserved {
			t.Gap = min(b.Left, 1)
		}
		adjoins := false
		for i, needed := 0, s.cpus; visible && needed > 0 && i < len(lanes); i++ {
			l := lanes[i]
			if l.free > s.from {
				adjoins = false
				continue
			}
			taken := min(l.cpus, needed)
			lanes[i] = lane{l.first, taken, s.to}
			needed -= taken
			if taken < l.cpus {
				lanes = slices.Insert(lanes, i+1, lane{l.first + taken, l.cpus - taken, l.free})
			}
			if !adjoins {
				b.Top, b.Height = float64(l.first)/float64(total), 0
				t.Blocks, adjoins = append(t.Blocks, b), true
			}
			t.Blocks[len(t.Blocks)-1].Height += float64(taken) / float64(total)
		}
	}
}
