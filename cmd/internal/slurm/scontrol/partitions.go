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
		{"OverSubscribe", "exclusive", unless("NO", func(s string) (json.RawMessage, error) {
			if !strings.EqualFold(s, "EXCLUSIVE") {
				return nil, errors.New("it is EXCLUSIVE or NO, since CPUs are never shared")
			}
			return json.RawMessage("true"), nil
		})},
	}
}

func partitionKeyNames() []string {
	return view.Each(partitionKeys(), func(k partitionKey) string { return k.name })
}

func (s *command) updatePartition(ctx context.Context, args []string) error {
	settings, err := parseSettings(args, partitionKeyNames())
	if err != nil {
		return err
	}
	settings, err = expandJobDefaults(settings)
	if err != nil {
		return err
	}
	update, values := &rpc.UpdatePartitionRequest{}, map[string]json.RawMessage{}
	for _, setting := range settings {
		key := partitionKeys()[slices.Index(partitionKeyNames(), setting.key)]
		if key.convert == nil {
			update.Name = setting.value
			continue
		}
		values[key.key], err = key.convert(setting.value)
		if err != nil {
			return fmt.Errorf("%s=%s: %w", key.name, setting.value, err)
		}
	}
	replaceDefaultMemory(values)
	if len(values) == 0 {
		return console.Exit(1, "scontrol: error: No changes specified")
	}
	keys, err := json.Marshal(values) // JSON is YAML too
	if err != nil {
		return err
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	update.Keys = string(keys)
	_, err = cluster.UpdatePartition(ctx, update)
	return err
}

// expandJobDefaults turns JobDefaults=DefCpuPerGPU=N,DefMemPerGPU=SIZE into those keys. It clears the one that it leaves out.
func expandJobDefaults(settings []setting) (expanded []setting, err error) {
	for _, s := range settings {
		if s.key != "JobDefaults" {
			expanded = append(expanded, s)
			continue
		}
		parts, err := parseSettings(strings.FieldsFunc(s.value, func(r rune) bool { return r == ',' }), []string{"DefCpuPerGPU", "DefMemPerGPU"})
		if err != nil {
			return nil, err
		}
		expanded = slices.Concat(expanded, []setting{{key: "DefCpuPerGPU", value: "0"}, {key: "DefMemPerGPU", value: "0"}}, parts)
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
