package config

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// defaultConfig returns the value of each key that is absent. The document is decoded over it, so an explicit 0 or
// false wins. The default partition is added later, if the document lists none.
func defaultConfig() *rpc.Config {
	return &rpc.Config{
		Name:      "quorate",
		Topology:  &rpc.TopologyConfig{},
		Scheduler: &rpc.SchedulerConfig{Reservations: 32, Backfill: rpc.BackfillOrder_BACKFILL_ORDER_SHORTEST_FIRST},
		Priority: &rpc.PriorityConfig{
			Age:            1000,
			Partition:      1000,
			Fairshare:      10000,
			Qos:            1000,
			MaxAge:         durationpb.New(7 * 24 * time.Hour),
			SmallAreaGuard: durationpb.New(12 * time.Hour),
		},
		Requeue: &rpc.RequeueConfig{
			LaunchFailure: &rpc.Limit{Count: 5},
			NodeFailure:   &rpc.Limit{Count: limits.NodeFailures},
			ExitCode:      &rpc.Limit{Count: 5},
			Preemption:    &rpc.Limit{Unlimited: true},
		},
		Blame:               &rpc.BlameConfig{LaunchFailures: true, QuickDeaths: true, EpilogFailure: true},
		PrologTimeout:       durationpb.New(5 * time.Minute),
		EpilogTimeout:       durationpb.New(5 * time.Minute),
		HealthCheckTimeout:  durationpb.New(time.Minute),
		HealthCheckInterval: durationpb.New(5 * time.Minute),
		NodeTimeout:         durationpb.New(5 * time.Minute),
		RebootTimeout:       durationpb.New(15 * time.Minute),
		KillWait:            durationpb.New(30 * time.Second),
		UnkillableTimeout:   durationpb.New(time.Minute),
		MinJobAge:           durationpb.New(5 * time.Minute),
		MaxArraySize:        1_000_000,
		FirstJobId:          1,
		HistoryRetention:    durationpb.New(730 * 24 * time.Hour),
		RateLimit:           &rpc.RateLimitConfig{Reads: 500, Writes: 20_000},
		Confine:             true,
		CertificateLifetime: durationpb.New(365 * 24 * time.Hour),
	}
}

// setEntryDefaults prepares a new entry of a list for decoding.
func setEntryDefaults(entry proto.Message) {
	switch entry := entry.(type) {
	case *rpc.PartitionConfig:
		entry.Tier, entry.Priority, entry.Preempt = 1, 1, rpc.PreemptMode_PREEMPT_MODE_OFF
		entry.State, entry.Fairshare = rpc.PartitionState_PARTITION_STATE_UP, defaultTree
		entry.Billing = &rpc.BillingConfig{Cpu: 1, Gpu: 8}
	case *rpc.FairshareConfig:
		entry.Entity, entry.HalfLife = "account/user", durationpb.New(7*24*time.Hour)
	case *rpc.ShareConfig:
		entry.Shares = 1
	case *rpc.GpuConfig:
		entry.Count = 1
	case *rpc.GenericResource:
		entry.Count = 1
	case *rpc.License:
		entry.Count = 1
	}
}

// defaultPartition is the one partition of a document that lists none.
func defaultPartition() *rpc.PartitionConfig {
	partition := &rpc.PartitionConfig{Name: "batch"}
	setEntryDefaults(partition)
	return partition
}
