package config

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/quorate/quorate/rpc/limits"
)

// load reads settings from this file and these flags, and from no variable but those given.
func load(t *testing.T, kind Kind, file string, variables map[string]string, args ...string) (Daemon, error) {
	t.Helper()
	for _, s := range kind.settings() {
		t.Setenv(s.variable(), variables[s.variable()])
	}
	path := filepath.Join(t.TempDir(), "daemon.yaml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	flags := kind.Flags()
	if err := flags.Parse(append([]string{"--settings", path}, args...)); err != nil {
		t.Fatal(err)
	}
	return kind.Load(flags)
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	got, err := load(t, Server,
		"\ufeffName: b\r\ncontrollers: [a.example.org, \"b=[::1]:9000\"]\r\nsnapshot_entries: 1\r\ntrailing_entries: 1\r\nlog_level: warn\r\nsocket: ''\r\n",
		map[string]string{"QUORATE_SNAPSHOT_ENTRIES": "2", "QUORATE_TRAILING_ENTRIES": "2"},
		"--trailing-entries=0")
	want := Daemon{
		Name: "b", Listen: "[::1]:9000", DataDir: "/var/lib/quorate/server", LogLevel: slog.LevelWarn, UserConnections: 8192, UserCalls: 32768,
		Controllers:     []Controller{{"a", "a.example.org:7817"}, {"b", "[::1]:9000"}},
		ElectionTimeout: 150 * time.Millisecond, SnapshotInterval: 30 * time.Second, SnapshotEntries: 2, VerifyInterval: time.Hour,
		SnapshotBytes: 64 << 20, TrailingBytes: 32 << 20,
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v; -want +got:\n%s", err, diff)
	}
}

func TestAgentSettings(t *testing.T) {
	got, err := load(t, Agent, "gpus: [a100:2, 1]", nil, "--name=n1", "--listen=10.0.0.9", "--controllers=c", "--cpus=8", "--memory=2G")
	want := Daemon{
		Name: "n1", Listen: "10.0.0.9:7827", DataDir: "/var/lib/quorate/agent", Socket: "/run/quorate/quorate.sock",
		Controllers: []Controller{{"c", "c:7817"}}, CPUs: 8, MemoryMB: 2048, GPUs: []string{"a100", "a100", ""}, UserConnections: 8192, UserCalls: 32768,
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v; -want +got:\n%s", err, diff)
	}
}

func TestBadSettingsNameTheirSource(t *testing.T) {
	for _, test := range []struct {
		kind             Kind
		file, cpus, flag string
		want             string
	}{
		{kind: Agent, file: "name: a\ndatadir: /x", want: `daemon.yaml: line 2: unknown key "datadir" in a daemon's settings; did you mean data_dir?`},
		{kind: Agent, file: "name: a\nname: b", want: "line 2: the key name is repeated"},
		{kind: Agent, file: "name: a\ncpus: many", want: "daemon.yaml: line 2: cpus:"},
		{kind: Agent, file: "controllers:\n- {name: a}", want: "line 2: controllers takes what its flag takes"},
		{kind: Agent, cpus: "many", want: "QUORATE_CPUS:"},
		{kind: Agent, flag: "--gpus=a100:65", want: "--gpus: a node has at most 64 GPUs"},
		{kind: Agent, flag: "--listen=h:65533", want: "needs a port from 1 to 65532"},
		{kind: Agent, flag: "--settings=/no/such/file", want: "no such file"},
		{kind: Agent, flag: "--controllers=10.0.0.1", want: "needs a name"},
		{kind: Agent, flag: "--controllers=a=h,b=h", want: "repeats"},
		{kind: Agent, want: "no controller is named"},
		{kind: Agent, file: "controllers: c\ncpus: 2", flag: "--login", want: "a login agent offers no resources"},
		{kind: Server, file: "name: x\ncontrollers: c", want: "x, is not among the controllers"},
		{kind: Server, flag: "--election-timeout=1ms", want: "too short"},
	} {
		_, err := load(t, test.kind, test.file, map[string]string{"QUORATE_CPUS": test.cpus}, strings.Fields(test.flag)...)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v\nwant %s", err, test.want)
		}
	}
}

const agentSettings = `# Zoë's node
name: n1
listen: 10.0.0.9
controllers:
  - a.example.org
  - "b=[::1]:9000"
data_dir: /srv/données
memory: 1.5G
gpus: a100:2,1
`

func TestSettingsAsPeopleSaveThem(t *testing.T) {
	want, err := load(t, Agent, agentSettings, nil)
	if err != nil || want.DataDir != "/srv/données" {
		t.Fatalf("%+v, %v", want, err)
	}
	for name, file := range map[string]string{
		"byte order mark":   "\ufeff" + agentSettings,
		"CRLF":              strings.ReplaceAll(agentSettings, "\n", "\r\n"),
		"Latin-1 comment":   "# caf\xe9\n" + agentSettings,
		"tabs after colons": strings.ReplaceAll(agentSettings, ": ", ":\t"),
		"blank lines":       strings.ReplaceAll(agentSettings, "\n", " \n\n"),
		"no last newline":   strings.TrimSpace(agentSettings),
	} {
		if got, err := load(t, Agent, file, nil); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
	for said, file := range map[string]string{
		"line 5: this line is indented with a tab": strings.ReplaceAll(agentSettings, "  - ", "\t- "),
		"line 7: this line is not UTF-8":           strings.ReplaceAll(agentSettings, "é", "\xe9"),
	} {
		if _, err := load(t, Agent, file, nil); err == nil || !strings.Contains(err.Error(), said) {
			t.Errorf("got %v, want %s", err, said)
		}
	}
}

// Any settings are either refused with a printable message, or give addresses that parse back to themselves.
func FuzzSettings(f *testing.F) {
	f.Add(agentSettings, false)
	f.Add("name: a\ncontrollers: a,b=h:1\nelection_timeout: 1s\nsnapshot_entries: 5\nhttp_listen: 7821\npprof: yes\nlog_level: warn", true)
	f.Fuzz(func(t *testing.T, file string, server bool) {
		kind := Agent
		if server {
			kind = Server
		}
		d, err := load(t, kind, file, nil)
		if err != nil {
			if strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Errorf("the error is %q", err)
			}
			return
		}
		var entries []string
		for _, c := range d.Controllers {
			entries = append(entries, c.Name+"="+c.Address)
		}
		again, err := load(t, kind, "", nil, "--name="+d.Name, "--listen="+d.Listen, "--controllers="+strings.Join(entries, ","))
		if err != nil || again.Listen != d.Listen || !cmp.Equal(again.Controllers, d.Controllers) {
			t.Errorf("%+v came back as %+v: %v", d, again, err)
		}
		if d.CPUs > limits.CPUsPerNode || d.MemoryMB > limits.MemoryPerNode || len(d.GPUs) > limits.GPUsPerNode {
			t.Errorf("the node has %d CPUs, %d MiB and %d GPUs", d.CPUs, d.MemoryMB, len(d.GPUs))
		}
	})
}
