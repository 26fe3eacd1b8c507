package config

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/rpc"
)

// maxMergeDepth bounds chains of YAML's merge key, <<, which may be circular.
const maxMergeDepth = 8

// A place is a key of one message in a decoded document. The empty key is the message itself.
type place struct {
	message proto.Message
	key     protoreflect.Name
}

// lines records the line on which each key of the document was written.
type lines map[place]int

// decoder fills messages from YAML, over the defaults that they hold.
type decoder struct {
	lines lines
	// budget is how many more bytes of text may be read. The text behind an alias counts each time that the alias is
	// used.
	budget int
}

// resolve follows an alias, and subtracts the node's size from the budget.
func (d *decoder) resolve(node *yaml.Node) (*yaml.Node, error) {
	line := node.Line
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	d.budget -= len(node.Value) + 1
	if d.budget < 0 {
		return nil, errorAt(line, "with its aliases written out, %w", errTooLarge)
	}
	return node, nil
}

// message reads a mapping into m. The name is what an error calls it.
func (d *decoder) message(m protoreflect.Message, name string, node *yaml.Node) error {
	d.lines[place{message: m.Interface()}] = node.Line
	return d.mapping(m, name, node, 0)
}

// mapping reads a mapping's own keys and then those that it merges in. The first to set a key wins.
func (d *decoder) mapping(m protoreflect.Message, name string, node *yaml.Node, depth int) error {
	node, err := d.resolve(node)
	switch {
	case err != nil || isNull(node):
		return err
	case node.Kind != yaml.MappingNode:
		return errorAt(node.Line, "%s takes keys and values, such as \"%s: ...\"", name, keysOf(m.Descriptor())[0])
	case depth > maxMergeDepth:
		return errorAt(node.Line, "merges with << go more than %d deep", maxMergeDepth)
	}
	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		key, err := d.resolve(pair[0])
		if err != nil {
			return err
		}
		if key.ShortTag() == "!!merge" {
			merged = append(merged, itemsOf(pair[1])...)
			continue
		}
		field := m.Descriptor().Fields().ByName(protoreflect.Name(strings.ToLower(key.Value)))
		if field == nil {
			return unknownKey(key, name, keysOf(m.Descriptor()))
		}
		at := place{m.Interface(), field.Name()}
		if first, repeated := d.lines[at]; repeated && depth > 0 {
			continue
		} else if repeated {
			return errorAt(key.Line, "the key %s is repeated; it is first on line %d", field.Name(), first)
		}
		d.lines[at] = key.Line
		if err := d.field(m, field, pair[1]); err != nil {
			return err
		}
	}
	for _, source := range merged {
		if err := d.mapping(m, name, source, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// field reads one key's value. A key without a value keeps its default.
func (d *decoder) field(m protoreflect.Message, field protoreflect.FieldDescriptor, node *yaml.Node) error {
	node, err := d.resolve(node)
	switch {
	case err != nil || isNull(node):
		return err
	case field.IsList():
		m.Clear(field)
		return d.list(m.Mutable(field).List(), field, node)
	case takesMapping(field):
		return d.message(m.Mutable(field).Message(), string(field.Name()), node)
	}
	value, err := scalar(field, node)
	if errors.Is(err, errNoLimit) {
		m.Clear(field)
		return nil
	} else if err != nil {
		return err
	}
	m.Set(field, value)
	return nil
}

func (d *decoder) list(list protoreflect.List, field protoreflect.FieldDescriptor, node *yaml.Node) error {
	for _, item := range itemsOf(node) {
		item, err := d.resolve(item)
		if err != nil {
			return err
		}
		if isNull(item) {
			return errorAt(item.Line, "%s has an empty entry", field.Name())
		}
		value := list.NewElement()
		if takesMapping(field) {
			entry := value.Message()
			setEntryDefaults(entry.Interface())
			err = d.message(entry, "an entry of "+string(field.Name()), longForm(entry.Interface(), item))
		} else {
			value, err = scalar(field, item)
		}
		if err != nil {
			return err
		}
		list.Append(value)
	}
	return nil
}

// longForm writes out an entry that has a short form: "gpus: 2" is "gpus: [{count: 2}]".
func longForm(entry proto.Message, node *yaml.Node) *yaml.Node {
	if _, isGPU := entry.(*rpc.GpuConfig); !isGPU || node.Kind != yaml.ScalarNode {
		return node
	}
	key := &yaml.Node{Kind: yaml.ScalarNode, Value: "count", Line: node.Line}
	return &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{key, node}, Line: node.Line}
}

// itemsOf returns a list's items. Any other node is treated as a list of one.
func itemsOf(node *yaml.Node) []*yaml.Node {
	if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

func keysOf(message protoreflect.MessageDescriptor) []string {
	keys := make([]string, message.Fields().Len())
	for i := range keys {
		keys[i] = string(message.Fields().Get(i).Name())
	}
	return keys
}
