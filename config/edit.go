package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// SetPartitionKeys returns a document in which one partition has the keys of a YAML mapping. A null
// removes its key. Comments and the order of keys stay. The result has yet to be checked by Parse.
func SetPartitionKeys(document []byte, partition, keys string) ([]byte, error) {
	changes, err := parseYAML([]byte(keys))
	if err != nil {
		return nil, err
	}
	if changes.Kind != yaml.MappingNode || len(changes.Content) == 0 {
		return nil, errors.New("the keys to set are not a YAML mapping")
	}
	root, err := parseYAML(document)
	if err != nil {
		return nil, err
	}
	if isNull(root) {
		root = &yaml.Node{Kind: yaml.MappingNode}
	}
	entry, err := partitionEntry(root, partition)
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(changes.Content, 2) {
		setKey(entry, pair[0].Value, pair[1])
	}
	return encodeYAML(root)
}

// partitionEntry finds a partition's mapping. If the document lists no partitions, it first adds the implicit default
// one.
func partitionEntry(root *yaml.Node, name string) (*yaml.Node, error) {
	list := valueOf(root, "partitions")
	if list == nil || isNull(list) || list.Kind == yaml.SequenceNode && len(list.Content) == 0 {
		implied := &yaml.Node{Kind: yaml.MappingNode}
		setKey(implied, "name", &yaml.Node{Kind: yaml.ScalarNode, Value: defaultPartition().Name})
		list = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{implied}}
		setKey(root, "partitions", list)
	}
	for _, entry := range itemsOf(list) {
		value := valueOf(entry, "name")
		switch {
		case value == nil || strings.TrimSpace(value.Value) != name:
		case entry.Anchor != "":
			return nil, fmt.Errorf("other entries may inherit from partition %s, on line %d; edit the document instead", name, entry.Line)
		default:
			return entry, nil
		}
	}
	return nil, fmt.Errorf("the document has no entry of its own for partition %s", name)
}

// indexOf returns the place of a key in a mapping's content, or -1.
func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if strings.EqualFold(mapping.Content[i].Value, key) {
			return i
		}
	}
	return -1
}

func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	if i := indexOf(mapping, key); i >= 0 {
		return mapping.Content[i+1]
	}
	return nil
}

func setKey(mapping *yaml.Node, key string, value *yaml.Node) {
	i := indexOf(mapping, key)
	switch {
	case i >= 0 && isNull(value):
		mapping.Content = slices.Delete(mapping.Content, i, i+2)
	case i >= 0:
		value.LineComment = mapping.Content[i+1].LineComment
		mapping.Content[i+1] = value
	case !isNull(value):
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	}
}
