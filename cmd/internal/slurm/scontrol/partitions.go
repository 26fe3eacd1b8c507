package scontrol

import (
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
		{"MaxMemPerNode", "max_memory_per_node", unless("UNLIMITED 0", text)},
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
