package fsm

import (
	"slices"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

func (t *txn) init(cmd *Init) {
	if t.ClusterVersion() == 0 {
		t.header.ClusterVersion, t.header.Epoch = cmd.ClusterVersion, cmd.Epoch
		t.useConfig(cmd.Config)
	}
}

func (t *txn) setConfig(cmd *SetConfig) *Result {
	if cmd.Revision != nil && *cmd.Revision != t.header.ConfigRevision {
		return refuse(rpc.Problem_PROBLEM_CONFLICT, "revision",
			"the cluster document has changed: it is at revision %d, not %d", t.header.ConfigRevision, *cmd.Revision)
	}
	if failure := t.checkPowerConfig(cmd.Config); failure != nil {
		return &Result{Failure: failure}
	}
	if failure := t.checkPartitionUnused(cmd.DeletedPartition); failure != nil {
		return &Result{Failure: failure}
	}
	return t.replaceDocument(cmd)
}

// checkPartitionUnused refuses to delete a partition, if one is named, that unfinished jobs run or wait in.
func (s *State) checkPartitionUnused(name string) *rpc.Failure {
	if name == "" {
		return nil
	}
	for job := range s.jobs.Values() {
		if !job.State.Finished() && slices.Contains(job.Partitions(), name) {
			return rpc.Problem_PROBLEM_IN_USE.Refuse("partition", "partition %s has unfinished jobs, such as %s; cancel them or move them first", name, job.Label())
		}
	}
	return nil
}

func (t *txn) replaceDocument(cmd *SetConfig) *Result {
	t.header.Document = cmd.Document
	t.header.ConfigRevision++
	endsScrontab := t.Config().AllowsScrontab() && !cmd.Config.AllowsScrontab()
	t.useConfig(cmd.Config)
	if endsScrontab {
		t.dropWaitingCronRuns()
	}
	return &Result{Id: t.header.ConfigRevision}
}

func (t *txn) useConfig(config *rpc.Config) {
	t.charges.Reconfigure(t.Config(), config, t.now)
	t.resetUsageIfDue()
	regroups := !samePartitionQos(t.Config(), config)
	t.header.Config, t.header.UsageResetDue = config, periodStart(config.UsageReset, t.now, 1)
	t.reviseSpending()
	if regroups {
		t.counters = accounts.Counters{}
		t.countJobs(t.jobs.Values(), accounts.Use.Plus)
	}
	t.header.NextJobId = max(t.header.NextJobId, config.FirstJobId)
	t.layout = new(lazyLayout)
	t.voidPlans()
	t.effects.AllNodes = true
	t.applyPowerConfig()

	// From now on any node may be granted the new length of lease.
	lease := Span(config.NodeTimeout)
	for _, node := range slices.Collect(t.Nodes()) {
		if node.Lease < lease {
			node = table.Edit(node)
			node.Lease = lease
			t.saveNode(node)
		}
	}
}

// partitionConfig returns the partition of this name, or nil if the document has dropped it.
func (t *headerTable) partitionConfig(name string) *rpc.PartitionConfig {
	for _, partition := range t.Config().GetPartitions() {
		if partition.Name == name {
			return partition
		}
	}
	return nil
}
