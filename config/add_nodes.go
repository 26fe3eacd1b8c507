package config

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// AddNodes returns a document whose nodes end with the entries that another document has there. Comments and the order of keys
// stay. The result has yet to be checked by Parse.
func AddNodes(document, other []byte) ([]byte, error) {
	root, err := parseYAML(document)
	if err != nil {
		return nil, err
	}
	added, err := parseYAML(other)
	if err != nil {
		return nil, err
	}
	if isNull(root) {
		root = &yaml.Node{Kind: yaml.MappingNode}
	}
	entries := slices.Concat(entriesOf(root, "nodes"), entriesOf(added, "nodes"))
	if list := valueOf(root, "nodes"); list != nil && list.Kind == yaml.SequenceNode {
		list.Content = entries // The list keeps its anchor, style and comments.
	} else {
		setKey(root, "nodes", &yaml.Node{Kind: yaml.SequenceNode, Content: entries})
	}
	return encodeYAML(root)
}
