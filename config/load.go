package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
)

// fileKey names the flag and the variable that say where a daemon's file is.
const fileKey = "settings"

// Flags returns a flag for each setting of this kind of daemon.
func (k Kind) Flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet(string(k), pflag.ContinueOnError)
	flags.String(fileKey, "/etc/quorate/"+string(k)+".yaml", "read settings from this `FILE`; empty for none")
	for _, s := range k.settings() {
		if s.value == "" {
			flags.Bool(s.flag(), false, s.help)
		} else {
			flags.Var(&textFlag{text: s.fallback, standIn: s.value}, s.flag(), s.help)
		}
	}
	return flags
}

// textFlag is a flag whose value is parsed later, by the same code as a variable's or the file's.
type textFlag struct{ text, standIn string }

func (f *textFlag) String() string { return f.text }
func (f *textFlag) Type() string   { return f.standIn }

func (f *textFlag) Set(text string) error {
	f.text = text
	return nil
}

// Load returns a daemon's settings, given its parsed Flags. A flag beats a QUORATE_* variable, which
// beats the file.
func (k Kind) Load(flags *pflag.FlagSet) (Daemon, error) {
	d, _, err := k.read(flags, false)
	if err != nil {
		return Daemon{}, err
	}
	return d, k.complete(&d)
}

// read returns the settings that are given, with the host's name, and the path of their file.
func (k Kind) read(flags *pflag.FlagSet, mayBeMissing bool) (d Daemon, path string, err error) {
	settings := k.settings()
	v := viper.New()
	for _, s := range append(settings, setting{key: fileKey}) {
		if err := errors.Join(v.BindPFlag(s.key, flags.Lookup(s.flag())), v.BindEnv(s.key, s.variable())); err != nil {
			return d, "", err
		}
	}
	path = v.GetString(fileKey)
	lineOf, err := readSettings(v, path, settings)
	if err != nil && (v.IsSet(fileKey) && !mayBeMissing || !errors.Is(err, fs.ErrNotExist)) {
		return d, "", err
	}

	for _, s := range settings {
		text := strings.TrimSpace(v.GetString(s.key))
		if text == "" && s.key != "socket" {
			text = s.fallback
		}
		if text == "" {
			continue
		}
		switch err := s.set(&d, text); {
		case err == nil:
		case flags.Changed(s.flag()):
			return d, "", fmt.Errorf("--%s: %w", s.flag(), err)
		case os.Getenv(s.variable()) != "":
			return d, "", fmt.Errorf("%s: %w", s.variable(), err)
		default:
			return d, "", fmt.Errorf("%s: %w", path, errorAt(lineOf[s.key], "%s: %w", s.key, err))
		}
	}
	if d.Name == "" {
		hostname, err := os.Hostname()
		if err != nil {
			return d, "", fmt.Errorf("find the host's name: %w", err)
		}
		d.Name, _, _ = strings.Cut(hostname, ".")
	}
	return d, path, nil
}

// readSettings gives viper the file's values, and returns the line of each key. Viper could read the
// file itself, but it takes any key and keeps no positions.
func readSettings(v *viper.Viper, path string, settings []setting) (map[string]int, error) {
	if path == "" {
		return nil, nil
	}
	text, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	values, lineOf, err := parseSettings(text, settings)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return lineOf, v.MergeConfigMap(values)
}

func parseSettings(text []byte, settings []setting) (values map[string]any, lineOf map[string]int, err error) {
	root, err := parseYAML(text)
	if err != nil {
		return nil, nil, err
	}
	if root.Kind != yaml.MappingNode && !isNull(root) {
		return nil, nil, errorAt(root.Line, `the file takes keys and values, such as "name: ..."`)
	}
	var keys []string
	for _, s := range settings {
		keys = append(keys, s.key)
	}
	values, lineOf = map[string]any{}, map[string]int{}
	for pair := range slices.Chunk(root.Content, 2) {
		key, line := strings.ToLower(pair[0].Value), pair[0].Line
		if !slices.Contains(keys, key) {
			return nil, nil, unknownKey(pair[0], "a daemon's settings", keys)
		}
		if first := lineOf[key]; first != 0 {
			return nil, nil, errorAt(line, "the key %s is repeated; it is first on line %d", key, first)
		}
		var words []string
		for _, item := range itemsOf(pair[1]) {
			if item.Kind != yaml.ScalarNode {
				return nil, nil, errorAt(item.Line, "%s takes what its flag takes, as text or a list of texts", key)
			} else if !isNull(item) {
				words = append(words, item.Value)
			}
		}
		values[key], lineOf[key] = strings.Join(words, ","), line
	}
	return values, lineOf, nil
}

// complete derives the settings that depend on the host or on other settings, and checks that they agree.
func (k Kind) complete(d *Daemon) error {
	hostname, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("find the host's name: %w", err)
	}
	if len(d.Controllers) == 0 {
		return errors.New("no controller is named: run quorate init or quorate join, or set --controllers, QUORATE_CONTROLLERS, or controllers in the settings file")
	}
	listen := net.JoinHostPort(hostname, strconv.Itoa(k.port()))
	if k == Server {
		self := slices.IndexFunc(d.Controllers, func(c Controller) bool { return c.Name == d.Name })
		if self < 0 {
			return fmt.Errorf("this controller's name, %s, is not among the controllers", d.Name)
		}
		listen = d.Controllers[self].Address
	}
	if d.Listen == "" {
		d.Listen = listen
	}
	if d.HTTPListen != "" && !strings.Contains(d.HTTPListen, ":") {
		host, _, _ := net.SplitHostPort(d.Listen) // it has been checked
		d.HTTPListen = net.JoinHostPort(host, d.HTTPListen)
	}
	if d.Pprof && d.HTTPListen == "" {
		return errors.New("pprof needs an http_listen to be served at")
	}
	if d.Login && (d.CPUs != 0 || d.MemoryMB != 0 || len(d.GPUs) != 0 || d.Shape != Shape{}) {
		return errors.New("a login agent offers no resources, so it takes no cpus, memory or gpus, and no shape")
	}
	return d.Shape.Check(d.CPUs)
}
