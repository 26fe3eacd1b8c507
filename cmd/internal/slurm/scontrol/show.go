package scontrol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

func (s *command) entities() []verb {
	// entity returns a row whose function takes the one name that may follow the word.
	entity := func(name string, shortest int, usage, help, failed string, show func(context.Context, string) error) verb {
		return verb{name, shortest, usage, help, func(ctx context.Context, args []string) error {
			if len(args) > 1 {
				return console.Exit(1, "too many arguments for keyword:show")
			}
			return s.CallFailed(failed+" error: ", show(ctx, strings.Join(args, "")))
		}}
	}
	plain := func(show func(context.Context, string) error) func(context.Context, string) error {
		return func(ctx context.Context, name string) error {
			if s.json.Wanted() {
				return errors.New("--json goes with ping, and with jobs, steps, nodes, partitions, reservations and licenses")
			}
			return show(ctx, name)
		}
	}
	return append([]verb{
		entity("jobs", 1, "[JOB]", "jobs, with their requeue counters and attempts", "slurm_load_jobs", s.showJobs),
		entity("jobid", 4, "", "", "slurm_load_jobs", s.showJobs),
		entity("steps", 2, "[JOB[.STEP]]", "running steps", "slurm_get_job_steps", s.showSteps),
		entity("nodes", 1, "[HOSTS]", "nodes", "slurm_load_node", s.showNodes),
		entity("nodename", 5, "", "", "slurm_load_node", s.showNodes),
		entity("partitions", 2, "[NAME]", "partitions", "slurm_load_partitions", s.showPartitions),
		entity("partitionname", 10, "", "", "slurm_load_partitions", s.showPartitions),
		entity("reservations", 1, "[NAME]", "advance reservations", "slurm_load_reservations", s.showReservations),
		entity("reservationname", 12, "", "", "slurm_load_reservations", s.showReservations),
		entity("config", 1, "[KEY]", "the configuration, under Slurm's keys", "slurm_load_ctl_conf", plain(s.showConfig)),
		entity("licenses", 1, "[NAME]", "licences, and how many seats are in use", "slurm_load_licenses", s.showLicenses),
		{"assoc_mgr", 2, "[users=LIST] [accounts=LIST] [qos=LIST] [flags=users,assoc,qos]", "limits, each with what is in use of it", s.showAssociations},
		{"aliases", 2, "NODE", "the node's name, since a host is one node", s.getHost},
		entity("topology", 1, "[SWITCH|BLOCK|NODE]", "switches and blocks", "slurm_load_topo", plain(s.showTopology)),
		entity("hostnames", 5, "[HOSTS]", "a line for each name; by default those of the current job", "", plain(s.showHostnames)),
		entity("hostlist", 5, "NAMES", "the names as a host list", "", plain(s.showHostlist(false))),
		entity("hostlistsorted", 9, "NAMES", "the same, in order", "", plain(s.showHostlist(true))),
	}, refusedEntities()...)
}

func (s *command) show(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return console.Exit(1, "too few arguments for keyword:show")
	}
	args = append(strings.SplitN(args[0], "=", 2), args[1:]...)
	return dispatch(ctx, s.entities(), args, "invalid entity:%s for keyword:show ")
}

// A record is the lines that describe one thing.
type record []string

func (r *record) addf(format string, args ...any) {
	*r = append(*r, console.Printable(fmt.Sprintf(format, args...)))
}

// addIf adds a line for a key that has a value.
func (r *record) addIf(key, value string) {
	if value != "" {
		r.addf("%s=%s", key, value)
	}
}

// showAll prints items, or says that there are no things of their kind.
func showAll[T any](s *command, kind string, items []T, describe func(T) record) error {
	if len(items) == 0 && !s.quiet {
		fmt.Fprintf(s.Out, "No %s in the system\n", kind)
	}
	between, after := "\n   ", "\n\n"
	if s.oneLine {
		between, after = " ", "\n"
	}
	for _, item := range items {
		fmt.Fprint(s.Out, strings.Join(describe(item), between), after)
	}
	return nil
}

// pick returns the items with these names, in their order, or all of them if there are no names.
func pick[T interface{ GetName() string }](s *command, kind string, items []T, names ...string) ([]T, error) {
	if len(names) == 0 || names[0] == "" {
		return items, nil
	}
	byName := make(map[string]T, len(items))
	for _, item := range items {
		byName[item.GetName()] = item
	}
	var picked []T
	for _, name := range names {
		item, found := byName[name]
		if !found {
			return nil, s.notFound(kind, name)
		}
		picked = append(picked, item)
	}
	return picked, nil
}

// notFound reports an unknown name on standard output, as Slurm does, unless that is for JSON alone.
func (s *command) notFound(kind, name string) error {
	if s.json.Wanted() {
		return s.Fail(1, kind+" "+name+" not found")
	}
	fmt.Fprintln(s.Out, kind, console.Printable(name), "not found")
	return console.Exit(1)
}

func (s *command) showJobs(ctx context.Context, id string) error {
	filter := &rpc.JobFilter{}
	if id != "" {
		var err error
		filter.Jobs, err = notation.ParseJobs(id)
		if err != nil {
			return console.Exit(1, "scontrol_print_job error: Invalid job id specified")
		}
	}
	jobs, err := view.Jobs(ctx, s.Console, s.style, &rpc.ListJobsRequest{Filter: filter, Details: true})
	if err != nil {
		return err
	}
	if id != "" && len(jobs) == 0 {
		return console.Exit(1, "slurm_load_jobs error: Invalid job id specified")
	}
	if s.json.Wanted() {
		return s.json.Print(ctx, func(e *slurmjson.Encoder) (slurmjson.Response, error) { return e.Jobs(ctx, jobs) })
	}
	return showAll(s, "jobs", jobs, s.describeJob)
}

func (s *command) showNodes(ctx context.Context, list string) error {
	names, err := hostlist.Expand(list)
	if err != nil {
		return err
	}
	nodes, err := view.Nodes(ctx, s.Console)
	if err != nil {
		return err
	}
	nodes, err = pick(s, "Node", nodes, names...)
	if err != nil {
		return err
	}
	if s.json.Wanted() {
		return s.json.Print(ctx, func(e *slurmjson.Encoder) (slurmjson.Response, error) { return e.Nodes(nodes), nil })
	}
	config, err := view.Config(ctx, s.Console)
	if err != nil {
		return err
	}
	return showAll(s, "nodes", nodes, func(n view.Node) record { return s.describeNode(n, config.GetConfig()) })
}

func (s *command) showPartitions(ctx context.Context, name string) error {
	config, err := view.Config(ctx, s.Console)
	if err != nil {
		return err
	}
	nodes, err := view.Nodes(ctx, s.Console)
	if err != nil {
		return err
	}
	partitions, err := pick(s, "Partition", view.Partitions(config.GetConfig(), nodes), name)
	if err != nil {
		return err
	}
	partitions = slices.DeleteFunc(partitions, func(p view.Partition) bool { return p.GetHidden() && !s.all && name == "" })
	if s.json.Wanted() {
		return s.json.Print(ctx, func(e *slurmjson.Encoder) (slurmjson.Response, error) { return e.Partitions(partitions), nil })
	}
	return showAll(s, "partitions", partitions, s.describePartition)
}

func (s *command) showReservations(ctx context.Context, name string) error {
	reservations, err := view.Reservations(ctx, s.Console)
	if err != nil {
		return err
	}
	reservations, err = pick(s, "Reservation", reservations, name)
	if err != nil {
		return err
	}
	if s.json.Wanted() {
		return s.json.Print(ctx, func(e *slurmjson.Encoder) (slurmjson.Response, error) { return e.Reservations(ctx, reservations) })
	}
	nodes, err := view.Nodes(ctx, s.Console)
	if err != nil {
		return err
	}
	hardware := make(map[string]*rpc.Hardware, len(nodes))
	for _, node := range nodes {
		hardware[node.GetName()] = node.GetHardware()
	}
	describe := func(r view.Reservation) record { return s.describeReservation(r, hardware) }
	return showAll(s, "reservations", reservations, describe)
}

func (s *command) expand(list string) ([]string, error) {
	names, err := hostlist.Expand(list)
	switch {
	case err != nil:
		return nil, console.Exit(1, fmt.Sprintf("Invalid hostlist: %.200s", list), "scontrol: error: "+err.Error())
	case len(names) == 0:
		return nil, errors.New("host list is empty")
	}
	return names, nil
}

func (s *command) showHostnames(_ context.Context, list string) error {
	names, err := s.expand(cmp.Or(list, s.Getenv("SLURM_JOB_NODELIST"), s.Getenv("SLURM_NODELIST")))
	for _, name := range names {
		fmt.Fprintln(s.Out, console.Printable(name))
	}
	return err
}

func (s *command) showHostlist(sorted bool) func(context.Context, string) error {
	return func(_ context.Context, list string) (err error) {
		if strings.HasPrefix(list, "/") {
			list, err = s.ReadHosts(list)
			if err != nil {
				return err
			}
		}
		names, err := s.expand(list)
		if err != nil {
			return err
		}
		if sorted {
			slices.SortFunc(names, hostlist.Compare)
		}
		fmt.Fprintln(s.Out, console.Printable(hostlist.Compress(names)))
		return nil
	}
}
