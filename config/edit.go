package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// SetPartitionKeys returns a document in which one partition has the keys of a YAML mapping. A null
// removes its key. Comments and the order of keys stay. The result has yet to be checked by Parse.
func SetPartitionKeys(document []byte, partition, keys string) ([]byte, error) {
	return editPartitions(document, func(list *yaml.Node) error {
		entry, err := partitionEntry(list, partition)
		if err != nil {
			return err
		}
		return setPartitionKeys(list, entry, keys)
	})
}

// AddPartition is SetPartitionKeys for a new partition, which comes last.
func AddPartition(document []byte, partition, keys string) ([]byte, error) {
	return editPartitions(document, func(list *yaml.Node) error {
		entry := namedEntry(partition)
		list.Content = append(list.Content, entry)
		return setPartitionKeys(list, entry, cmp.Or(keys, "{nodes: null}"))
	})
}

// RemovePartition returns a document without a partition's entry, and the comments above and within that. The result has yet to be
// checked by Parse.
func RemovePartition(document []byte, partition string) ([]byte, error) {
	return editPartitions(document, func(list *yaml.Node) error {
		entry, err := partitionEntry(list, partition)
		if err != nil {
			return err
		}
		i := slices.Index(list.Content, entry)
		list.Content = slices.Delete(list.Content, i, i+1)
		switch below := *commentBelow(entry); {
		case below == "":
		case i < len(list.Content):
			list.Content[i].HeadComment = joinComments(below, list.Content[i].HeadComment)
		case i > 0:
			previous := commentBelow(list.Content[i-1])
			*previous = joinComments(*previous, below)
		}
		return nil
	})
}

// commentBelow returns where the comment that follows an entry of a list is kept.
func commentBelow(entry *yaml.Node) *string {
	if entry.FootComment != "" || entry.Style&yaml.FlowStyle != 0 || len(entry.Content) < 2 {
		return &entry.FootComment
	}
	return &entry.Content[len(entry.Content)-2].FootComment
}

func joinComments(first, second string) string { return strings.TrimSpace(first + "\n" + second) }

// editPartitions returns a document after an edit of its sequence of partitions. If the document lists none, it first adds
// the implicit default one.
func editPartitions(document []byte, edit func(list *yaml.Node) error) ([]byte, error) {
	root, err := parseYAML(document)
	if err != nil {
		return nil, err
	}
	if isNull(root) {
		root = &yaml.Node{Kind: yaml.MappingNode}
	}
	list := valueOf(root, "partitions")
	switch {
	case list == nil || isNull(list) || list.Kind == yaml.SequenceNode && len(list.Content) == 0:
		list = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{namedEntry(defaultPartition().Name)}}
		setKey(root, "partitions", list)
	case list.Kind != yaml.SequenceNode:
		list = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{list}}
		setKey(root, "partitions", list)
	}
	if err := edit(list); err != nil {
		return nil, err
	}
	return encodeYAML(root)
}

func namedEntry(name string) *yaml.Node {
	entry, value := &yaml.Node{Kind: yaml.MappingNode}, new(yaml.Node)
	value.SetString(name)
	setKey(entry, "name", value)
	return entry
}

// setPartitionKeys changes one entry of a list. If that makes it the default partition, no other stays so.
func setPartitionKeys(list, entry *yaml.Node, keys string) error {
	changes, err := parseYAML([]byte(keys))
	if err != nil {
		return err
	}
	if changes.Kind != yaml.MappingNode || len(changes.Content) == 0 {
		return errors.New("the keys to set are not a YAML mapping")
	}
	for _, other := range list.Content {
		if other != entry && saysDefault(changes) && saysDefault(other) {
			setKey(other, "default", &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"})
		}
	}
	for pair := range slices.Chunk(changes.Content, 2) {
		setKey(entry, pair[0].Value, pair[1])
	}
	return nil
}

func saysDefault(mapping *yaml.Node) bool {
	value := valueOf(mapping, "default")
	if value == nil {
		return false
	}
	isDefault, _ := parseBool(strings.TrimSpace(value.Value)) // Parse refuses any other word.
	return isDefault
}

// partitionEntry finds a partition's mapping in their list.
func partitionEntry(list *yaml.Node, name string) (*yaml.Node, error) {
	for _, entry := range list.Content {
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
