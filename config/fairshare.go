package config

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/config/suggest"
	"github.com/quorate/quorate/rpc"
)

// defaultTree is the fairshare tree of partitions that name none.
const defaultTree = "default"

// entityKinds is what the levels of a fairshare tree can be.
var entityKinds = []string{"account", "group", "partition", "qos", "user"}

// fairshare checks the trees and the partitions' choice of them, and adds the default tree.
func (c *checker) fairshare(config *rpc.Config) {
	trees := byName(c, "fairshare tree", config.Fairshare, "")
	for _, tree := range config.Fairshare {
		c.atLeast(tree, "half_life", tree.HalfLife, time.Second)
		c.shares(tree, c.entity(tree))
	}
	if trees[defaultTree] == nil {
		trees[defaultTree] = &rpc.FairshareConfig{Name: defaultTree}
		setEntryDefaults(trees[defaultTree])
		config.Fairshare = append(config.Fairshare, trees[defaultTree])
	}
	names := slices.Sorted(maps.Keys(trees))
	for _, partition := range config.Partitions {
		if trees[partition.Fairshare] == nil {
			c.fail(partition, "fairshare", "there is no tree %.64q%s", partition.Fairshare, orOneOf(partition.Fairshare, names))
		}
	}
}

// orOneOf ends a sentence about an unknown name with the nearest name, or else with all of them.
func orOneOf(name string, names []string) string {
	if nearest := suggest.Nearest(name, names); nearest != "" {
		return "; did you mean " + nearest + "?"
	}
	return "; the choice is " + strings.Join(names, ", ")
}

// entity checks a tree's levels, normalises their spelling, and returns their number.
func (c *checker) entity(tree *rpc.FairshareConfig) int {
	levels := strings.Split(strings.ToLower(tree.Entity), "/")
	for i := range levels {
		levels[i] = strings.TrimSpace(levels[i])
		switch {
		case !slices.Contains(entityKinds, levels[i]):
			c.fail(tree, "entity", "a level cannot be %.40q%s", levels[i], orOneOf(levels[i], entityKinds))
			return 0
		case slices.Contains(levels[:i], levels[i]):
			c.fail(tree, "entity", "%s is there twice", levels[i])
			return 0
		}
	}
	tree.Entity = strings.Join(levels, "/")
	return len(levels)
}

func (c *checker) shares(tree *rpc.FairshareConfig, levels int) {
	seen := make(map[string]*rpc.ShareConfig, len(tree.Shares))
	for _, share := range tree.Shares {
		names := strings.Split(share.Path, "/")
		for _, name := range names {
			c.name(share, "path", name, userMarks+" ")
		}
		if len(names) > levels {
			c.fail(share, "path", "%.80q has more names than %s has levels", share.Path, tree.Entity)
		}
		if first := seen[share.Path]; first != nil {
			c.fail(share, "path", "%s has its shares already, on line %d", share.Path, c.line(first, "path"))
		}
		seen[share.Path] = share
	}
}
