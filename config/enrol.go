package config

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

// CheckHostName says why a daemon cannot have this name, if it cannot.
func CheckHostName(name string) error { return checkName(name, "", maxHostName) }

// ParseAddress reads HOST or HOST:PORT as the address of this kind of daemon.
func (k Kind) ParseAddress(text string) (string, error) {
	address, _, err := parseAddress(text, k.port())
	return address, err
}

// Draft is like Load, for a host that is about to join a cluster. Its settings file need not exist, and the settings
// need not name a controller.
func (k Kind) Draft(flags *pflag.FlagSet) (d Daemon, path string, err error) {
	d, path, err = k.read(flags, true)
	if err == nil && path == "" {
		err = errors.New("--settings: a member of a cluster needs a file to keep its settings in")
	}
	return d, path, err
}

// Save writes each of a daemon's Flags that is set into its settings file, and keeps the file's other keys.
func (k Kind) Save(flags *pflag.FlagSet, path string) error {
	text, err := ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	root, err := parseYAML(text)
	if err != nil {
		return err
	}
	if isNull(root) {
		root = &yaml.Node{Kind: yaml.MappingNode}
	}
	for _, s := range k.settings() {
		if !flags.Changed(s.flag()) {
			continue
		}
		value := new(yaml.Node)
		text := flags.Lookup(s.flag()).Value.String()
		switch s.value {
		case "LIST":
			err = value.Encode(slices.Collect(strings.SplitSeq(text, ",")))
		case "":
			err = value.Encode(text == "true")
		default:
			err = value.Encode(text)
		}
		if err != nil {
			return err
		}
		setKey(root, s.key, value)
	}
	text, err = encodeYAML(root)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

func encodeYAML(root *yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(root), encoder.Close())
	return out.Bytes(), err
}
