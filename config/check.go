package config

import (
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/config/rules"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const (
	leastNodeTimeout = 2 * time.Second
	// leastCertificateLifetime is long enough to renew a certificate, whose times are in whole seconds.
	leastCertificateLifetime = 10 * time.Second
	// leastTimeout is the shortest time that a program or a job can be given.
	leastTimeout = 100 * time.Millisecond
	// highestFirstJobID keeps ids exact in JSON tools, which hold numbers as float64.
	highestFirstJobID = 1 << 52
	// userMarks are the extra characters that the names of users and groups may hold.
	userMarks = `@$\`
)

// check validates a decoded document, and decides which partition is the default.
func check(config *rpc.Config, lines lines) error {
	c := &checker{lines: lines, nodes: map[string]bool{}}
	c.cluster(config)
	for _, node := range config.Nodes {
		c.node(node)
	}
	if len(config.Partitions) == 0 {
		config.Partitions = append(config.Partitions, defaultPartition())
	}
	byName(c, "partition", config.Partitions, "")
	for _, partition := range config.Partitions {
		c.partition(partition)
	}
	c.chooseDefault(config.Partitions)
	c.topology(config.Topology)
	c.blocks(config.Topology)
	c.power(config)
	c.exclusiveBlocks(config)
	c.fairshare(config)
	c.submitRules(config.SubmitRules)
	return c.err
}

// leastUserStorage is in MiB.
const leastUserStorage = limits.Message >> 20

func (c *checker) cluster(config *rpc.Config) {
	c.name(config, "name", config.Name, "")
	for _, user := range config.Administrators {
		c.name(config, "administrators", user, userMarks)
	}
	byName(c, "licence", config.Licenses, "@")
	c.programs(config, "prolog", config.Prolog)
	c.programs(config, "epilog", config.Epilog)
	c.program(config, "controller_prolog", config.ControllerProlog)
	c.program(config, "controller_epilog", config.ControllerEpilog)
	c.program(config, "task_prolog", config.TaskProlog)
	c.program(config, "task_epilog", config.TaskEpilog)
	c.program(config, "health_check", config.HealthCheck)
	c.program(config, "mail_program", config.MailProgram)
	c.program(config, "reboot_program", config.RebootProgram)
	c.program(config, "container_runtime", config.ContainerRuntime)
	c.atLeast(config, "reboot_timeout", config.RebootTimeout, leastTimeout)
	c.program(config, "fence_program", config.FenceProgram)
	c.atLeast(config, "fence_timeout", config.FenceTimeout, leastTimeout)
	c.atLeast(config, "resume_wait", config.ResumeWait, time.Second)
	if c.given(config, "fence_max_nodes") && config.FenceMaxNodes == 0 {
		c.fail(config, "fence_max_nodes", "the least is 1; to fence no node, leave out fence_program")
	}
	if config.QosPreempt == rpc.PreemptMode_PREEMPT_MODE_OFF {
		c.fail(config, "qos_preempt", "it is requeue or cancel; to protect a QOS's jobs, set its PreemptMode to off")
	}
	c.resourceLimits(config)
	c.atLeast(config, "history_retention", config.HistoryRetention, time.Minute)
	c.atLeast(config, "prolog_timeout", config.PrologTimeout, leastTimeout)
	c.atLeast(config, "epilog_timeout", config.EpilogTimeout, leastTimeout)
	c.atLeast(config, "health_check_timeout", config.HealthCheckTimeout, leastTimeout)
	c.atLeast(config, "health_check_interval", config.HealthCheckInterval, leastTimeout)
	c.atLeast(config, "unkillable_timeout", config.UnkillableTimeout, leastTimeout)
	c.atLeast(config, "node_timeout", config.NodeTimeout, leastNodeTimeout)
	c.atLeast(config, "certificate_lifetime", config.CertificateLifetime, leastCertificateLifetime)
	c.atLeast(config.Priority, "max_age", config.Priority.MaxAge, time.Second)
	for _, code := range config.Requeue.ExitCodes {
		if code < 1 || code > 255 {
			c.fail(config.Requeue, "exit_codes", "%d is not a failing exit status, from 1 to 255", code)
		}
	}
	if config.MaxArraySize > limits.ArrayIndex {
		c.fail(config, "max_array_size", "%d is too high; the most is %d", config.MaxArraySize, limits.ArrayIndex)
	}
	if c.given(config, "user_storage") && config.UserStorage < leastUserStorage {
		c.fail(config, "user_storage", "the least is %dM, which holds the largest job", leastUserStorage)
	}
	if c.given(config, "daily_history_per_user") && config.DailyHistoryPerUser == 0 {
		c.fail(config, "daily_history_per_user", "the least is 1M")
	}
	if c.given(config, "container_cache") && config.ContainerCache == 0 {
		c.fail(config, "container_cache", "the least is 1M")
	}
	if config.FirstJobId < 1 || config.FirstJobId > highestFirstJobID {
		c.fail(config, "first_job_id", "%d is not from 1 to %d", config.FirstJobId, uint64(highestFirstJobID))
	}
}

func (c *checker) node(node *rpc.NodeConfig) {
	if node.Names == "" {
		c.fail(node, "names", "an entry of nodes needs a host list of the nodes that it is about")
	}
	c.nodeList(node, "names", node.Names)
	// An explicit 0 is refused. In a NodeConfig it would mean "keep what was detected", which its writer cannot have
	// intended.
	nonZero := func(key protoreflect.Name, value uint64) {
		if value == 0 && c.given(node, key) {
			c.fail(node, key, "the least is 1; leave the key out to change nothing")
		}
	}
	nonZero("cpus", uint64(node.Cpus))
	nonZero("memory", node.Memory)
	nonZero("weight", uint64(node.Weight))
	nonZero("sockets", uint64(node.Sockets))
	nonZero("cores_per_socket", uint64(node.CoresPerSocket))
	nonZero("threads_per_core", uint64(node.ThreadsPerCore))
	nonZero("tmp_disk", node.TmpDisk)
	if node.Cpus > limits.CPUsPerNode {
		c.fail(node, "cpus", "a node has at most %d CPUs, not %d", limits.CPUsPerNode, node.Cpus)
	}
	if node.Memory > limits.MemoryPerNode {
		c.fail(node, "memory", "a node has at most %s of memory", units.FormatMiB(limits.MemoryPerNode))
	}
	for _, feature := range node.Features {
		c.name(node, "features", feature, ":=+")
	}
	var gpus uint64
	for _, gpu := range node.Gpus {
		if gpu.Type != "" {
			c.name(gpu, "type", gpu.Type, "+")
		}
		c.gpuFiles(gpu)
		gpus += uint64(gpu.Count)
	}
	if gpus > limits.GPUsPerNode {
		c.fail(node, "gpus", "a node has at most %d GPUs, not %d", limits.GPUsPerNode, gpus)
	}
	c.nodeShape(node)
	c.gres(node, gpus)
}

// gpuFiles checks the device files of a node's GPUs. If the entry gives no count, the number of files is the count.
func (c *checker) gpuFiles(gpu *rpc.GpuConfig) {
	files := c.expand(gpu, "files", gpu.Files)
	for _, file := range files {
		c.program(gpu, "files", file)
	}
	if len(files) > 0 && c.given(gpu, "count") && len(files) != int(gpu.Count) {
		c.fail(gpu, "files", "there are %d files for %d GPUs", len(files), gpu.Count)
	} else if len(files) > 0 {
		gpu.Count = uint32(len(files))
	}
}

func (c *checker) resourceLimits(config *rpc.Config) {
	for i, name := range config.UnpropagatedLimits {
		config.UnpropagatedLimits[i] = strings.ToUpper(name)
		if !slices.Contains(limits.Resources, config.UnpropagatedLimits[i]) {
			c.fail(config, "unpropagated_limits", "%.40q is not one of %s", name, strings.Join(limits.Resources, ", "))
		}
	}
}

func (c *checker) submitRules(all []*rpc.SubmitRule) {
	for _, rule := range all {
		if fault, ok := errors.AsType[*rules.KeyError](rules.Check(rule)); ok && fault.InSet {
			c.fail(rule.Set, fault.Key, "%w", fault.Err)
		} else if ok {
			c.fail(rule, fault.Key, "%w", fault.Err)
		}
	}
}

func (c *checker) partition(p *rpc.PartitionConfig) {
	c.nodeList(p, "nodes", p.Nodes)
	if nodes := hostlist.Count(p.Nodes); nodes > 0 && uint64(p.Spares) >= uint64(nodes) {
		c.fail(p, "spares", "%d of the partition's %d nodes would leave none for ordinary jobs", p.Spares, nodes)
	}
	for _, group := range p.AllowGroups {
		c.name(p, "allow_groups", group, userMarks+" ")
	}
	c.access(p)
	if p.MaxTime != nil && p.MaxTime.AsDuration() == 0 {
		c.fail(p, "max_time", "no job fits in 0s; for no limit, write unlimited")
	}
	c.atLeast(p, "max_time", p.MaxTime, leastTimeout)
	c.atLeast(p, "default_time", p.DefaultTime, leastTimeout)
	if p.MaxTime != nil && p.DefaultTime.AsDuration() > p.MaxTime.AsDuration() {
		c.fail(p, "default_time", "%s is longer than the max_time of %s",
			units.FormatDuration(p.DefaultTime.AsDuration()), units.FormatDuration(p.MaxTime.AsDuration()))
	}
	c.jobSizes(p)
}

// chooseDefault makes exactly one partition the default: the one with "default: true", or else the first without
// "default: false".
func (c *checker) chooseDefault(partitions []*rpc.PartitionConfig) {
	var chosen *rpc.PartitionConfig
	for _, p := range partitions {
		if p.Default && chosen != nil {
			c.fail(p, "default", "%s is already the default partition, on line %d", chosen.Name, c.line(chosen, "default"))
		} else if p.Default {
			chosen = p
		}
	}
	if chosen != nil {
		return
	}
	for _, p := range partitions {
		if !c.given(p, "default") {
			p.Default = true
			return
		}
	}
	c.fail(partitions[0], "default", "one partition must be the default, and every one says that it is not")
}
