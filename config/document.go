package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/quorate/quorate/config/suggest"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

var errTooLarge = fmt.Errorf("the document is larger than %d MiB", limits.Document>>20)

// Parse returns what a cluster document means, checked and with every default filled in. An error
// begins with the line at fault.
func Parse(document []byte) (*rpc.Config, error) {
	root, err := parseYAML(document)
	if err != nil {
		return nil, err
	}
	config := defaultConfig()
	d := decoder{lines: lines{}, budget: 2 * limits.Document}
	if err := d.message(config.ProtoReflect(), "the document", root); err != nil {
		return nil, err
	}
	if err := check(config, d.lines); err != nil {
		return nil, err
	}
	return config, nil
}

// ReadFile returns a configuration file as UTF-8, whichever form of Unicode it was saved in.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text := transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	document, err := io.ReadAll(io.LimitReader(text, limits.Document+1))
	if len(document) > limits.Document {
		return nil, fmt.Errorf("%s: %w", path, errTooLarge)
	}
	return document, err
}

// parseYAML returns the top node of the one document in a text. Empty documents do not count.
func parseYAML(text []byte) (*yaml.Node, error) {
	if len(text) > limits.Document {
		return nil, errTooLarge
	}
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	for stream := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := stream.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, checkEncoding(root)
		case err != nil:
			return nil, syntaxError(text, err)
		case isNull(document.Content[0]):
		case !isNull(root):
			return nil, errorAt(document.Line, "a second document begins here; remove the --- and join the two")
		default:
			root = document.Content[0]
		}
	}
}

// checkEncoding refuses a key or value in which ReadFile has replaced a byte. A comment may have one.
func checkEncoding(node *yaml.Node) error {
	if strings.ContainsRune(node.Value, '\uFFFD') {
		return errorAt(node.Line, "this line is not UTF-8; save the file as UTF-8")
	}
	for _, child := range node.Content {
		if err := checkEncoding(child); err != nil {
			return err
		}
	}
	return nil
}

var (
	yamlError    = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	tabIndent    = regexp.MustCompile(`(?m)^ *\t`)
	noBreakSpace = regexp.MustCompile(`(?m)^[^#\n]*\x{a0}`)
)

// syntaxError restates an error of the YAML library, with the likely cause where there is one.
func syntaxError(text []byte, err error) error {
	parts := yamlError.FindStringSubmatch(err.Error())
	if parts == nil {
		return err
	}
	line, _ := strconv.Atoi(parts[1]) // absent for the first line, and for errors without a place
	lineOf := func(at []int) int { return 1 + bytes.Count(text[:at[0]], []byte("\n")) }
	tab, noBreak := tabIndent.FindIndex(text), noBreakSpace.FindIndex(text)
	problem := parts[2]
	switch {
	case tab != nil && (strings.Contains(problem, "tab") || strings.Contains(problem, "start any token")):
		return errorAt(lineOf(tab), "this line is indented with a tab; YAML needs spaces")
	case bytes.HasPrefix(text, []byte("```")):
		return errorAt(1, "``` is a code fence, as from a web page; remove it and the one at the end")
	case noBreak != nil:
		return errorAt(lineOf(noBreak), "this line has a no-break space, as from a web page; YAML needs plain spaces")
	case strings.HasPrefix(problem, "did not find expected ','"):
		// For these, the library counts from 0, and may give the start of the enclosing block.
		return errorAt(line+1, `not valid YAML: %s (inside { } or [ ], a host list needs quotes: "node[1-4]")`, problem)
	case strings.HasPrefix(problem, "did not find expected"):
		return errorAt(line+1, "not valid YAML, here or below: %s (check the indentation)", problem)
	case line == 0 && (strings.Contains(problem, "anchor") || strings.Contains(problem, "UTF") || strings.Contains(problem, "control char")):
		return fmt.Errorf("not valid YAML: %s", problem)
	default:
		return errorAt(max(line, 1), "not valid YAML: %s", problem)
	}
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

func errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", line, fmt.Errorf(format, args...))
}

// unknownKey refuses a key, naming the nearest valid one, or else all of them.
func unknownKey(key *yaml.Node, within string, valid []string) error {
	if nearest := suggest.Nearest(key.Value, valid); nearest != "" {
		return errorAt(key.Line, "unknown key %.60q in %s; did you mean %s? The keys are %s",
			key.Value, within, nearest, strings.Join(valid, ", "))
	}
	return errorAt(key.Line, "unknown key %.60q in %s; the keys are %s", key.Value, within, strings.Join(valid, ", "))
}
