package slurmconf

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc"
)

// A field is "key: value" in YAML's flow style. It is empty if there is nothing to say.
type field string

func text(key, value string) field {
	if value == "" {
		return ""
	}
	return field(key + ": " + scalar(value))
}

func words(key string, values []string) field {
	items := make([]field, len(values))
	for i, value := range values {
		items[i] = field(scalar(value))
	}
	return list(key, items)
}

func list(key string, items []field) field {
	if len(items) == 0 {
		return ""
	}
	return field(key + ": [" + join(items) + "]")
}

func mapping(key string, fields ...field) field {
	if join(fields) == "" {
		return ""
	}
	return field(key+": ") + entry(fields...)
}

func entry(fields ...field) field { return field("{" + join(fields) + "}") }

func join(fields []field) string {
	var given []string
	for _, f := range fields {
		if f != "" {
			given = append(given, string(f))
		}
	}
	return strings.Join(given, ", ")
}

var plain = regexp.MustCompile(`^[\w/][\w./-]*$`)

// scalar quotes a value unless it is safe without quotes. config.Parse reads a value by its key's type, so a name that
// looks like a number or a boolean needs no quotes.
func scalar(value string) string {
	if plain.MatchString(value) && !strings.EqualFold(value, "null") {
		return value
	}
	node := yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: strings.ToValidUTF8(value, "\uFFFD")}
	if strings.Contains(value, `"`) {
		node.Style = yaml.SingleQuotedStyle
	}
	quoted, _ := yaml.Marshal(&node) // it fails only on invalid UTF-8
	return string(bytes.TrimSpace(quoted))
}

// document is the text being made, and where each of its lines came from.
type document struct {
	text    bytes.Buffer
	sources []Place
}

func (d *document) line(from Place, text string) {
	d.text.WriteString(text + "\n")
	d.sources = append(d.sources, from)
}

// add writes a top-level key.
func (d *document) add(from Place, f field) {
	if f != "" {
		d.line(from, string(f))
	}
}

// An item is an entry of a list that gets a line of its own.
type item struct {
	from  Place
	entry field
}

func (d *document) addList(indent, key string, items []item) {
	for i, item := range items {
		if i == 0 {
			d.line(item.from, indent+key+":")
		}
		d.line(item.from, indent+"  - "+string(item.entry))
	}
}

var faultAt = regexp.MustCompile(`(?s)^line (\d+): (.*?)(?:, on line \d+)?$`)

// check parses the document. It reports an error with the line of the site's files that caused it.
func (d *document) check() (*rpc.Config, error) {
	meaning, err := config.Parse(d.text.Bytes())
	if err == nil {
		return meaning, nil
	}
	if parts := faultAt.FindStringSubmatch(err.Error()); parts != nil {
		if n, _ := strconv.Atoi(parts[1]); n >= 1 && n <= len(d.sources) {
			return nil, d.sources[n-1].errorf("this cannot be imported: %s", parts[2])
		}
	}
	return nil, fmt.Errorf("%s cannot be imported: %w", d.sources[0].File, err)
}
