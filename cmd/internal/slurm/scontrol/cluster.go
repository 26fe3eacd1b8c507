package scontrol

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// ping lists the controllers with the leader as the primary, and fails unless there is a leader.
func (s *command) ping(ctx context.Context, _ []string) (err error) {
	defer func() { err = s.CallFailed("slurm_ping error: ", err) }()
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	asked := time.Now()
	status, err := cluster.GetStatus(ctx, &rpc.GetStatusRequest{})
	if err != nil {
		return err
	}
	if err := s.printControllers(status, time.Since(asked)); err != nil {
		return err
	}
	if status.GetLeader() == "" {
		return s.Fail(1, "Unable to contact slurm controller: the controllers have no leader")
	}
	return nil
}

func (s *command) printControllers(status *rpc.GetStatusResponse, latency time.Duration) error {
	if s.json.Wanted() {
		return s.json.Write(slurmjson.Pings(s.json.Envelope(status.GetCluster()), status, latency))
	}
	for _, controller := range view.Controllers(status) {
		fmt.Fprintf(s.Out, "Slurmctld(%s) at %s is %s\n", controller.Role, console.Printable(controller.GetName()), choose(controller.Serves, "UP", "DOWN"))
	}
	return nil
}

func (s *command) showConfig(ctx context.Context, key string) error {
	reply, err := view.Config(ctx, s.Console)
	if err != nil {
		return err
	}
	nodes, err := view.Nodes(ctx, s.Console)
	if err != nil {
		return err
	}
	rows := slices.Concat(configRows(reply), featureRows(reply.GetConfig(), nodes), powerRows(reply.GetConfig().GetPower()))
	if key != "" {
		i := slices.IndexFunc(rows, func(row [2]string) bool { return strings.EqualFold(row[0], key) })
		if i < 0 {
			return fmt.Errorf("the configuration has no key %.60q; scontrol show config lists those that mean something here", key)
		}
		s.printConfigRow(rows[i])
		return nil
	}
	slices.SortFunc(rows, func(a, b [2]string) int { return strings.Compare(strings.ToLower(a[0]), strings.ToLower(b[0])) })
	fmt.Fprintln(s.Out, "Configuration data as of", s.style.Time(timestamppb.New(s.style.Now), ""))
	for _, row := range rows {
		s.printConfigRow(row)
	}
	fmt.Fprintln(s.Out)
	return s.ping(ctx, nil)
}

func (s *command) printConfigRow(row [2]string) {
	fmt.Fprintf(s.Out, "%-23s = %s\n", row[0], console.Printable(view.OrNull(row[1])))
}

// configRows gives the settings that have a counterpart in Slurm, under its names.
func configRows(reply *rpc.GetConfigResponse) [][2]string {
	c := reply.GetConfig()
	weights := c.GetPriority()
	number := func(n uint32) string { return strconv.Itoa(int(n)) }
	preempts := slices.ContainsFunc(c.GetPartitions(), func(p *rpc.PartitionConfig) bool { return p.GetPreempt() > rpc.PreemptMode_PREEMPT_MODE_OFF })
	return [][2]string{
		{"AccountingStorageEnforce", choose(c.GetEnforceAssociations(), "associations,limits,qos", "limits")},
		{"ClusterName", c.GetName()},
		{"DependencyParameters", choose(c.GetKillInvalidDepend(), "kill_invalid_depend", "")},
		{"EnforcePartLimits", choose(c.GetEnforceAllPartitions(), "ALL", "ANY")},
		{"Epilog", c.GetEpilog()},
		{"EpilogSlurmctld", c.GetControllerEpilog()},
		{"FirstJobId", strconv.FormatUint(c.GetFirstJobId(), 10)},
		{"HealthCheckInterval", inSeconds(c.GetHealthCheckInterval())},
		{"HealthCheckProgram", c.GetHealthCheck()},
		{"JobRequeue", choose(c != nil && c.JobRequeue != nil && !c.GetJobRequeue(), "0", "1")},
		{"KillWait", inSeconds(c.GetKillWait())},
		{"Licenses", view.Licenses(c.GetLicenses())},
		{"MailProg", c.GetMailProgram()},
		{"MaxArraySize", number(c.GetMaxArraySize() + 1)}, // Slurm's is one above the highest index
		{"MinJobAge", inSeconds(c.GetMinJobAge())},
		{"NEXT_JOB_ID", strconv.FormatUint(reply.GetNextJobId(), 10)},
		{"PreemptExemptTime", notation.Long(c.GetPreemptExemptTime().AsDuration())},
		{"PreemptType", choose(preempts, "preempt/partition_prio", "preempt/none")},
		{"PriorityMaxAge", notation.Long(weights.GetMaxAge().AsDuration())},
		{"PriorityType", "priority/multifactor"},
		{"PriorityWeightAge", number(weights.GetAge())},
		{"PriorityWeightAssoc", number(weights.GetAssociation())},
		{"PriorityWeightFairShare", number(weights.GetFairshare())},
		{"PriorityWeightJobSize", number(weights.GetSize())},
		{"PriorityWeightPartition", number(weights.GetPartition())},
		{"PriorityWeightQOS", number(weights.GetQos())},
		{"PrivateData", cmp.Or(strings.Join(view.Each(c.GetPrivateData(), rpc.PrivateData.Name), ","), "none")},
		{"Prolog", c.GetProlog()},
		{"PrologEpilogTimeout", strconv.Itoa(int(max(c.GetPrologTimeout().AsDuration(), c.GetEpilogTimeout().AsDuration()) / time.Second))},
		{"PrologSlurmctld", c.GetControllerProlog()},
		{"PropagateResourceLimitsExcept", strings.Join(unpropagatedLimits(c), ",")},
		{"RequeueExit", strings.Join(view.Each(c.GetRequeue().GetExitCodes(), number), ",")},
		{"ScronParameters", choose(c.AllowsScrontab(), choose(c.GetExplicitScancel(), "enable,explicit_scancel", "enable"), "")},
		{"SchedulerType", "sched/backfill"},
		{"SelectType", "select/cons_tres"},
		{"SelectTypeParameters", selectParameters(c.GetCpus())},
		{"SlurmdTimeout", inSeconds(c.GetNodeTimeout())},
		{"SLURM_VERSION", console.SlurmVersion},
		{"TopologyParam", choose(c.GetTopology().GetSpanFabrics(), "TopoOptional", "")},
		{"TopologyPlugin", topologyPlugin(c.GetTopology())},
		{"UnkillableStepTimeout", inSeconds(c.GetUnkillableTimeout())},
	}
}
