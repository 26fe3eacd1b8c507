package scontrol

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// A partitionKey is one of Slurm's keys of a partition, and the key of the cluster document that it sets.
type partitionKey struct {
	name, key string
	convert   func(string) (json.RawMessage, error)
}

func partitionKeys() []partitionKey {
	type converter = func(string) (json.RawMessage, error)
	text := func(s string) (json.RawMessage, error) { return json.Marshal(s) }
	word := func(s string) (json.RawMessage, error) { return text(strings.ToLower(s)) }
	number := func(s string) (json.RawMessage, error) {
		n, err := strconv.ParseUint(s, 10, 32)
		return json.RawMessage(strconv.FormatUint(n, 10)), errors.Unwrap(err)
	}
	list := func(s string) (json.RawMessage, error) { return json.Marshal(strings.Split(s, ",")) }
	listOrNone := func(s string) (json.RawMessage, error) {
		if s == "" {
			return json.RawMessage("null"), nil
		}
		return list(s)
	}
	limit := func(s string) (json.RawMessage, error) {
		d, err := notation.ParseLimit(s)
		if d == 0 {
			return json.RawMessage("null"), err
		}
		return text(notation.Long(d))
	}
	// unless returns a converter that removes the key for some words.
	unless := func(words string, convert converter) converter {
		return func(s string) (json.RawMessage, error) {
			if slices.Contains(strings.Fields(words), strings.ToUpper(s)) {
				return json.RawMessage("null"), nil
			}
			return convert(s)
		}
	}
	return []partitionKey{
		{"PartitionName", "", nil},
		{"State", "state", word},
		{"MaxTime", "max_time", limit},
		{"Default", "default", word},
		{"QoS", "qos", func(s string) (json.RawMessage, error) { return unless("N/A", text)(cmp.Or(s, "N/A")) }},
		{"DefaultTime", "default_time", unless("NONE", limit)},
		{"Nodes", "nodes", unless("ALL", func(s string) (json.RawMessage, error) {
			if s == "" {
				return nil, errors.New("a partition needs nodes; State=INACTIVE closes it")
			}
			return text(s)
		})},
		{"AllowGroups", "allow_groups", unless("ALL", list)},
		{"AllowAccounts", "allow_accounts", unless("ALL", list)},
		{"AllowQos", "allow_qos", unless("ALL", list)},
		{"PriorityTier", "tier", number},
		{"PriorityJobFactor", "priority", number},
		{"Spares", "spares", unless("0", number)},
		{"PreemptMode", "preempt", word},
		{"GraceTime", "grace_time", func(s string) (json.RawMessage, error) { return text(s + "s") }},
		{"DefMemPerCPU", "default_memory_per_cpu", unless("UNLIMITED 0", text)},
		{"DefMemPerNode", "default_memory_per_node", unless("UNLIMITED 0", text)},
		{"DefMemPerGPU", "default_memory_per_gpu", unless("UNLIMITED 0", text)},
		{"DefCpuPerGPU", "default_cpus_per_gpu", unless("0", number)},
		{"JobDefaults", "", nil},
		{"MaxMemPerCPU", "max_memory_per_cpu", unless("UNLIMITED 0", text)},
		{"DenyAccounts", "deny_accounts", listOrNone},
		{"DenyQos", "deny_qos", listOrNone},
		{"AllocNodes", "allow_hosts", unless("ALL", text)},
		{"Hidden", "hidden", unless("NO", word)},
		{"ExclusiveTopo", "exclusive_blocks", unless("NO", word)},
		{"MaxMemPerNode", "max_memory_per_node", unless("UNLIMITED 0", text)},
		{"ExclusiveUser", "exclusive_user", unless("NO", func(s string) (json.RawMessage, error) {
			if !strings.EqualFold(s, "YES") {
				return nil, errors.New("it is YES or NO")
			}
			return json.RawMessage("true"), nil
		})},
		{"OverSubscribe", "exclusive", unless("NO", exclusive)},
		{"Shared", "exclusive", unless("NO", exclusive)},
		{"Priority", "", nil},
		{"TRESBillingWeights", "billing", billingWeights},
	}
}

func exclusive(s string) (json.RawMessage, error) {
	if !strings.EqualFold(s, "EXCLUSIVE") {
		return nil, errors.New("it is EXCLUSIVE or NO, since CPUs are never shared")
	}
	return json.RawMessage("true"), nil
}

// billingWeights reads a list such as CPU=1,Mem=0.25G,GRES/gpu=8. What it leaves out is free, and an empty one is the default.
func billingWeights(list string) (json.RawMessage, error) {
	if list == "" {
		return json.RawMessage("null"), nil
	}
	weights := map[string]float64{"cpu": 0, "memory": 0, "gpu": 0}
	for item := range strings.SplitSeq(strings.ToLower(list), ",") {
		tres, text, _ := strings.Cut(item, "=")
		key, perUnit := map[string]string{rpc.TresCPU: "cpu", rpc.TresMemory: "memory", rpc.TresGPU: "gpu"}[tres], 1.0
		if tres == rpc.TresMemory { // The document's weight is that of a GiB, and Slurm's that of a MiB unless it has a unit.
			digits := strings.TrimRight(text, "kmgt")
			text, perUnit = digits, map[string]float64{"k": 1 << 20, "": 1 << 10, "m": 1 << 10, "g": 1, "t": 1.0 / (1 << 10)}[text[len(digits):]]
		}
		weight, err := strconv.ParseFloat(text, 64)
		if key == "" || perUnit == 0 || err != nil {
			return nil, fmt.Errorf("%.40q is not a weight of CPU, Mem or GRES/gpu, such as Mem=0.25G", item)
		}
		weights[key] = weight * perUnit
	}
	return json.Marshal(weights)
}

func partitionKeyNames() []string {
	return view.Each(partitionKeys(), func(k partitionKey) string { return k.name })
}

func (s *command) updatePartition(ctx context.Context, args []string) error {
	name, values, err := parsePartition(args)
	if err != nil {
		return err
	}
	if len(values) == 0 && !slices.ContainsFunc(args[1:], func(arg string) bool { return strings.Contains(arg, "=") }) {
		return console.Exit(1, "scontrol: error: No changes specified")
	}
	if len(values) == 0 { // Each setting says what always holds, so only the name is left to check.
		values["name"], _ = json.Marshal(name) // Any string can be encoded.
	}
	keys, err := json.Marshal(values) // JSON is YAML too
	if err != nil {
		return err
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	_, err = cluster.UpdatePartition(ctx, &rpc.UpdatePartitionRequest{Name: name, Keys: string(keys)})
	return err
}

func (s *command) createPartition(ctx context.Context, args []string) (err error) {
	defer func() { err = s.CallFailed("Error creating the partition: ", err) }()
	name, values, err := parsePartition(args)
	switch {
	case err != nil:
		return err
	case name == "" || strings.EqualFold(name, "DEFAULT"):
		return errors.New(`PartitionName cannot be "DEFAULT", or empty`)
	case values["nodes"] == nil:
		return fmt.Errorf("partition %s needs Nodes=HOSTS, or Nodes=ALL; with State=INACTIVE it takes no jobs yet", name)
	}
	keys, err := json.Marshal(values)
	if err != nil {
		return err
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	reply, err := cluster.CreatePartition(ctx, &rpc.CreatePartitionRequest{Name: name, Keys: string(keys)})
	if err == nil {
		s.hintAtRevision(reply.GetRevision())
	}
	return err
}

func (s *command) deletePartition(ctx context.Context, args []string) (err error) {
	settings, err := parseSettings(args, []string{"PartitionName"})
	if err != nil || len(settings) != 1 || settings[0].value == "" {
		return errors.New("the form is: scontrol delete PartitionName=NAME")
	}
	name := settings[0].value
	defer func() { err = s.CallFailed("delete_partition PartitionName="+name+": ", err) }()
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	reply, err := cluster.DeletePartition(ctx, &rpc.DeletePartitionRequest{Name: name})
	if err == nil {
		s.hintAtRevision(reply.GetRevision())
	}
	return err
}

func (s *command) hintAtRevision(revision uint64) {
	if !s.quiet {
		s.Hintf("the cluster document is now revision %d; change your own copy too, or the next quorate config apply undoes this", revision)
	}
}

// parsePartition returns the name that some settings give, and the values of the document's keys that they set.
func parsePartition(args []string) (name string, values map[string]json.RawMessage, err error) {
	settings, err := parseSettings(args, partitionKeyNames(), refusedPartitionKeys()...)
	if err != nil {
		return "", nil, err
	}
	settings, err = expandSettings(settings)
	if err != nil {
		return "", nil, err
	}
	values = map[string]json.RawMessage{}
	for _, setting := range settings {
		key := partitionKeys()[slices.Index(partitionKeyNames(), setting.key)]
		if key.convert == nil {
			name = setting.value
			continue
		}
		values[key.key], err = key.convert(setting.value)
		if err != nil {
			return "", nil, fmt.Errorf("%s=%s: %w", key.name, setting.value, err)
		}
	}
	replaceDefaultMemory(values)
	return name, values, nil
}

// expandSettings replaces the keys that stand for two others. JobDefaults=DefCpuPerGPU=N,DefMemPerGPU=SIZE clears the one
// that it leaves out.
func expandSettings(settings []setting) (expanded []setting, err error) {
	for _, s := range settings {
		switch s.key {
		case "Priority":
			expanded = append(expanded, setting{key: "PriorityTier", value: s.value}, setting{key: "PriorityJobFactor", value: s.value})
		case "JobDefaults":
			parts, err := parseSettings(strings.FieldsFunc(s.value, func(r rune) bool { return r == ',' }), []string{"DefCpuPerGPU", "DefMemPerGPU"})
			if err != nil {
				return nil, err
			}
			expanded = slices.Concat(expanded, []setting{{key: "DefCpuPerGPU", value: "0"}, {key: "DefMemPerGPU", value: "0"}}, parts)
		default:
			expanded = append(expanded, s)
		}
	}
	return expanded, nil
}

// replaceDefaultMemory makes a default for each CPU and one for each node take each other's place, as they do in Slurm.
func replaceDefaultMemory(values map[string]json.RawMessage) {
	const perCPU, perNode = "default_memory_per_cpu", "default_memory_per_node"
	if values[perCPU] != nil && values[perNode] == nil {
		values[perNode] = json.RawMessage("null")
	} else if values[perNode] != nil && values[perCPU] == nil {
		values[perCPU] = json.RawMessage("null")
	}
}

// describeAccess returns the line of a partition's access lists. A list of what it denies takes the place of an empty one of what it allows.
func describeAccess(p view.Partition) string {
	lists := func(kind string, allowed, denied []string) string {
		text := " Allow" + kind + "=" + cmp.Or(strings.Join(allowed, ","), "ALL")
		if len(denied) == 0 {
			return text
		}
		return choose(len(allowed) == 0, "", text) + " Deny" + kind + "=" + strings.Join(denied, ",")
	}
	return strings.TrimSpace(lists("Groups", p.GetAllowGroups(), nil) + lists("Accounts", p.GetAllowAccounts(), p.GetDenyAccounts()) +
		lists("Qos", p.GetAllowQos(), p.GetDenyQos()))
}

func describeMemory(p view.Partition) string {
	usual := slices.Concat(given("DefMemPerCPU", p.GetDefaultMemoryPerCpu()), given("DefMemPerNode", p.GetDefaultMemoryPerNode()))
	most := slices.Concat(given("MaxMemPerCPU", p.GetMaxMemoryPerCpu()), given("MaxMemPerNode", p.GetMaxMemoryPerNode()))
	return cmp.Or(strings.Join(usual, " "), "DefMemPerNode=UNLIMITED") + " " + cmp.Or(strings.Join(most, " "), "MaxMemPerNode=UNLIMITED")
}

// given returns KEY=VALUE, or nothing for zero.
func given(key string, value uint64) []string {
	if value == 0 {
		return nil
	}
	return []string{fmt.Sprint(key, "=", value)}
}
