package config

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/quorate/quorate/config/hostlist"
)

// RemoveNodes returns a valid document without some nodes in its host lists, or nil if it names none of them. An entry that is
// left with no nodes goes too. But a partition that lists none would have all nodes, so that is refused. Comments and the order of
// keys stay. The result has yet to be checked by Parse.
func RemoveNodes(document []byte, nodes map[string]bool) ([]byte, error) {
	root, err := parseYAML(document)
	if err != nil {
		return nil, err
	}
	r := &removal{edited: map[*yaml.Node]bool{}}
	r.fromEntries(root, "nodes", "names", nodes)
	for _, entry := range entriesOf(root, "partitions") {
		if r.fromList(lookUp(entry, "nodes"), nodes) {
			return nil, fmt.Errorf("partition %s would have no nodes; first give it others in the cluster document, or remove it there", nameOf(entry))
		}
	}

	topology := lookUp(root, "topology")
	for gone := r.fromEntries(topology, "switches", "nodes", nodes); len(gone) > 0; {
		gone = r.fromEntries(topology, "switches", "switches", gone)
	}
	if len(r.fromEntries(topology, "blocks", "nodes", nodes)) > 0 && len(entriesOf(topology, "blocks")) == 0 {
		removeKey(topology, "block_sizes")
	}

	power := lookUp(root, "power")
	r.fromEntries(power, "groups", "nodes", nodes)
	if r.fromList(lookUp(power, "exclude_nodes"), nodes) {
		removeKey(power, "exclude_nodes")
	}
	if r.fromList(lookUp(power, "nodes"), nodes) {
		removeKey(root, "power")
	}
	if len(r.edited) == 0 {
		return nil, nil
	}
	restoreAnchors(root, map[*yaml.Node]bool{})
	return encodeYAML(root)
}

// removal edits host lists in place. Through aliases, it may meet one list several times.
type removal struct {
	edited map[*yaml.Node]bool
}

// fromList takes names out of a host list, which may be nil, and reports whether that has left it empty.
func (r *removal) fromList(list *yaml.Node, names map[string]bool) (emptied bool) {
	if list == nil {
		return false
	}
	all, _ := hostlist.Expand(list.Value) // The document is valid.
	if rest := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return names[name] }); len(rest) < len(all) {
		list.Value, list.Tag, list.Style, r.edited[list] = hostlist.Compress(rest), "!!str", yaml.DoubleQuotedStyle, true
	}
	return r.edited[list] && list.Value == ""
}

// fromEntries takes names out of one host list in each entry under a mapping's key. It removes the entries that are left
// with none, and returns their own names.
func (r *removal) fromEntries(mapping *yaml.Node, key, listKey string, names map[string]bool) (gone map[string]bool) {
	gone = map[string]bool{}
	rest := slices.DeleteFunc(slices.Clone(entriesOf(mapping, key)), func(entry *yaml.Node) bool {
		emptied := r.fromList(lookUp(entry, listKey), names)
		if emptied {
			gone[nameOf(entry)] = true
		}
		return emptied
	})
	switch {
	case len(gone) == 0:
	case len(rest) == 0:
		removeKey(mapping, key)
	default:
		lookUp(mapping, key).Content = rest
	}
	return gone
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// holderOf returns the mapping that gives another one a key: itself, or one that it merges in. It may take and return nil.
func holderOf(mapping *yaml.Node, key string) *yaml.Node {
	mapping = followAlias(mapping)
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	if indexOf(mapping, key) >= 0 {
		return mapping
	}
	if merged := valueOf(mapping, "<<"); merged != nil {
		for _, source := range itemsOf(merged) {
			if holder := holderOf(source, key); holder != nil {
				return holder
			}
		}
	}
	return nil
}

// lookUp returns the value of a key as Parse would see it, or nil.
func lookUp(mapping *yaml.Node, key string) *yaml.Node {
	holder := holderOf(mapping, key)
	if holder == nil || isNull(followAlias(valueOf(holder, key))) {
		return nil
	}
	return followAlias(valueOf(holder, key))
}

func removeKey(mapping *yaml.Node, key string) {
	if holder := holderOf(mapping, key); holder != nil {
		i := indexOf(holder, key)
		holder.Content = slices.Delete(holder.Content, i, i+2)
	}
}

func entriesOf(mapping *yaml.Node, key string) []*yaml.Node {
	if list := lookUp(mapping, key); list != nil {
		return itemsOf(list)
	}
	return nil
}

func nameOf(entry *yaml.Node) string {
	if name := lookUp(entry, "name"); name != nil {
		return strings.TrimSpace(name.Value)
	}
	return ""
}

// restoreAnchors puts a node whose anchor has been removed in the place of its first alias.
func restoreAnchors(node *yaml.Node, defined map[*yaml.Node]bool) {
	defined[node] = true
	for i, child := range node.Content {
		if child.Kind == yaml.AliasNode && !defined[child.Alias] {
			node.Content[i] = child.Alias
		} else if child.Anchor != "" && defined[child] { // It has been put in an earlier place already.
			node.Content[i] = &yaml.Node{Kind: yaml.AliasNode, Value: child.Anchor, Alias: child}
		}
		if child.ShortTag() == "!!merge" {
			child.Tag = "" // The library would write the tag out.
		}
		restoreAnchors(node.Content[i], defined)
	}
}
