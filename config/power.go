package config

import (
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/rpc"
)

// excludableStates are the words of power.exclude_states.
var excludableStates = []string{"down", "drain", "maint", "not_responding", "reserved"}

// power checks the keys of power saving, after the partitions.
func (c *checker) power(config *rpc.Config) {
	power := config.Power
	if power == nil {
		return
	}
	if power.SuspendProgram == "" {
		c.fail(power, "suspend_program", "power saving needs the program that powers nodes down")
	}
	if power.ResumeProgram == "" {
		c.fail(power, "resume_program", "power saving needs the program that powers nodes up")
	}
	c.program(power, "suspend_program", power.SuspendProgram)
	c.program(power, "resume_program", power.ResumeProgram)
	c.program(power, "resume_fail_program", power.ResumeFailProgram)
	c.atLeast(power, "idle_time", power.IdleTime, time.Second)
	c.atLeast(power, "suspend_timeout", power.SuspendTimeout, leastTimeout)
	c.atLeast(power, "resume_timeout", power.ResumeTimeout, time.Second)
	if c.given(power, "nodes") && power.Nodes == "" {
		c.fail(power, "nodes", "the list is empty; for all nodes, leave the key out")
	}
	managed := map[string]bool{}
	for _, name := range c.nodeList(power, "nodes", power.Nodes) {
		managed[name] = true
	}
	c.nodeList(power, "exclude_nodes", power.ExcludeNodes)
	for _, name := range power.ExcludePartitions {
		if !slices.ContainsFunc(config.Partitions, func(p *rpc.PartitionConfig) bool { return p.Name == name }) {
			c.fail(power, "exclude_partitions", "there is no partition %.40q", name)
		}
	}
	for i, state := range power.ExcludeStates {
		power.ExcludeStates[i] = strings.ToLower(state)
		if !slices.Contains(excludableStates, power.ExcludeStates[i]) {
			c.fail(power, "exclude_states", "%.40q is not one of %s", state, strings.Join(excludableStates, ", "))
		}
	}
	for _, group := range power.Groups {
		c.powerGroup(group, managed)
	}
}

// powerGroup checks a group. Its nodes must be among the managed ones, unless those are all nodes.
func (c *checker) powerGroup(group *rpc.PowerGroup, managed map[string]bool) {
	if group.Nodes == "" {
		c.fail(group, "nodes", "an entry of groups needs a host list of the nodes that it is about")
	}
	for _, name := range c.nodeList(group, "nodes", group.Nodes) {
		if len(managed) > 0 && !managed[name] {
			c.fail(group, "nodes", "%s is not among the nodes of power", name)
			break
		}
	}
	c.atLeast(group, "idle_time", group.IdleTime, time.Second)
	c.atLeast(group, "suspend_timeout", group.SuspendTimeout, leastTimeout)
	c.atLeast(group, "resume_timeout", group.ResumeTimeout, time.Second)
}
