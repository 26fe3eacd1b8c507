package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const site = `name: lab
nodes:
  - {names: "node[1-2]", features: [ib], weight: 10, memory: 1.5G, gpus: 2}
  - names: node3
    gpus: [{type: a100, count: 4}, {type: t4}]
partitions:
  - {name: batch, nodes: "node[3-4]", default_time: 1h, max_time: 7-00:00:00}
  - {name: short, default: true, max_time: unlimited, tier: 0, preempt: requeue, requeue: {node_failure: 0}}
scheduler: {reservations: 0, backfill: priority}
requeue: {exit_code: unlimited, preemption: 3, exit_codes: [75]}
blame: {quick_deaths: false}
kill_wait: 0
`

func mustParse(t *testing.T, document string) *rpc.Config {
	t.Helper()
	config, err := Parse([]byte(document))
	if err != nil {
		t.Fatalf("Parse: %v\n%s", err, document)
	}
	return config
}

func expect(t *testing.T, got *rpc.Config, text string) {
	t.Helper()
	want := &rpc.Config{}
	if err := prototext.Unmarshal([]byte(text), want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

const commonDefaults = `topology {}
	priority {age: 1000 partition: 1000 fairshare: 10000 qos: 1000 max_age {seconds: 604800} small_area_guard {seconds: 43200}}
	prolog_timeout {seconds: 300} epilog_timeout {seconds: 300} health_check_timeout {seconds: 60}
	health_check_interval {seconds: 300} node_timeout {seconds: 300} unkillable_timeout {seconds: 60} reboot_timeout {seconds: 900} certificate_lifetime {seconds: 31536000}
	min_job_age {seconds: 300} max_array_size: 1000000 first_job_id: 1
	history_retention {seconds: 63072000} confine: true rate_limit {reads: 500 writes: 20000}
	fairshare {name: "default" entity: "account/user" half_life {seconds: 604800}}
`

const partitionDefaults = `state: PARTITION_STATE_UP fairshare: "default" billing {cpu: 1 gpu: 8} `

func TestEmptyDocumentGivesTheDefaults(t *testing.T) {
	for _, document := range []string{"", "# nothing\n", "---\n", "{}", "partitions: []\nscheduler:\nkill_wait:\n"} {
		expect(t, mustParse(t, document), commonDefaults+`name: "quorate" kill_wait {seconds: 30}
			partitions {name: "batch" `+partitionDefaults+`default: true tier: 1 priority: 1 preempt: PREEMPT_MODE_OFF}
			scheduler {reservations: 32 backfill: BACKFILL_ORDER_SHORTEST_FIRST}
			requeue {launch_failure {count: 5} node_failure {count: 2} exit_code {count: 5} preemption {unlimited: true}}
			blame {launch_failures: true quick_deaths: true epilog_failure: true}`)
	}
}

func TestValuesOverrideDefaultsEvenWhenZero(t *testing.T) {
	expect(t, mustParse(t, site), commonDefaults+`name: "lab" kill_wait {}
		nodes {names: "node[1-2]" features: "ib" weight: 10 memory: 1536 gpus {count: 2}}
		nodes {names: "node3" gpus {type: "a100" count: 4} gpus {type: "t4" count: 1}}
		partitions {name: "batch" `+partitionDefaults+`nodes: "node[3-4]" default_time {seconds: 3600} max_time {seconds: 604800}
			tier: 1 priority: 1 preempt: PREEMPT_MODE_OFF}
		partitions {name: "short" `+partitionDefaults+`default: true priority: 1 preempt: PREEMPT_MODE_REQUEUE requeue {node_failure {}}}
		scheduler {backfill: BACKFILL_ORDER_PRIORITY}
		requeue {launch_failure {count: 5} node_failure {count: 2} exit_code {unlimited: true} preemption {count: 3} exit_codes: 75}
		blame {launch_failures: true epilog_failure: true}`)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(site)
	if err != nil {
		t.Fatal(err)
	}
	shouting := strings.NewReplacer("partitions", "Partitions", "max_time", "MAX_TIME", "unlimited", "INFINITE",
		"true", "Yes", "false", "OFF", ": requeue", ": REQUEUE", "1h", "1H", "1.5G", "1.5gb")
	for name, document := range map[string]string{
		"byte order mark":   "\ufeff" + site,
		"CRLF":              strings.ReplaceAll(site, "\n", "\r\n"),
		"UTF-16":            utf16,
		"Latin-1 comment":   "# caf\xe9\n" + site,
		"tabs after colons": strings.ReplaceAll(site, ": ", ":\t"),
		"blank lines":       strings.ReplaceAll(site, "\n", " \n\n"),
		"no last newline":   strings.TrimSpace(site),
		"accents":           "# Zoë, Umeå\n" + site,
		"document markers":  "---\n" + site + "---\n",
		"letter case":       shouting.Replace(site),
		"one for a list":    strings.NewReplacer("[ib]", "ib", "[75]", "75").Replace(site),
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "cluster.yaml")
			if err := os.WriteFile(path, []byte(document), 0o600); err != nil {
				t.Fatal(err)
			}
			text, err := ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(mustParse(t, site), mustParse(t, string(text)), protocmp.Transform()); diff != "" {
				t.Errorf("-clean +variant:\n%s", diff)
			}
		})
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	config := mustParse(t, `partitions:
  - &base {name: a, nodes: &all "n[1-4]", max_time: 2h, tier: 3}
  - {<<: *base, name: b, tier: 0}
  - {name: c, nodes: *all}`)
	b, c := config.Partitions[1], config.Partitions[2]
	if b.Name != "b" || b.Tier != 0 || b.MaxTime.AsDuration() != 2*time.Hour || c.Nodes != "n[1-4]" {
		t.Errorf("got %v and %v", b, c)
	}
}

func TestDefaultPartitionIsTheFirstThatDoesNotDecline(t *testing.T) {
	p := mustParse(t, "partitions: [{name: a, default: false}, {name: b}, {name: c}]").Partitions
	if p[0].Default || !p[1].Default || p[2].Default {
		t.Errorf("got %v", p)
	}
}

func TestRefusals(t *testing.T) {
	const switches = "topology:\n switches:\n"
	for _, test := range []struct{ document, want string }{
		{"name: a\npartitons: []", `line 2: unknown key "partitons" in the document; did you mean partitions?`},
		{"partitions:\n- name: a\n  maxtime: 1h", `line 3: unknown key "maxtime" in an entry of partitions; did you mean max_time?`},
		{"requeue: {crash: 1}", "the keys are launch_failure, node_failure, exit_code, preemption, exit_codes"},
		{"name: a\n\nName: b", "line 3: the key name is repeated; it is first on line 1"},
		{"topology:\n blocks:\n - {name: a, nodes: n1}\n - {name: b, nodes: 'n[1-2]'}", "line 4: nodes: node n1 is already in block a, on line 3"},
		{"topology:\n blocks:\n - {name: a, nodes: n1}\n - {name: a, nodes: n2}", "line 4: name: there is already a block a, on line 3"},
		{"topology: {blocks: [{name: a}]}", "block a has no nodes"},
		{"topology: {block_sizes: [4]}", "block_sizes: there are no blocks"},
		{"topology: {blocks: [{name: a, nodes: n1}], block_sizes: [0, 4]}", "block_sizes: 0 is not from 1 to"},
		{"topology: {blocks: [{name: a, nodes: n1}], block_sizes: [4, 12]}", "12 is not 2, 4, 8 or a higher power of two times the 4 before it"},
		{"name: a\n---\nname: b", "line 2: a second document"},
		{"scheduler:\n\treservations: 1", "line 2: this line is indented with a tab"},
		{"name: a\nnodes:\n- {names: n[1-2]}", "line 3: not valid YAML: did not find expected ',' or '}' (inside"},
		{"name: a\nprolog: b: c", "line 2: not valid YAML"},
		{"# lab\nname:\u00a0a\nprolog: /p", "line 2: this line has a no-break space"},
		{"```yaml\nname: a\n```", "line 1: ``` is a code fence"},
		{"name: a\nprolog: /caf\uFFFD", "line 2: this line is not UTF-8"},
		{"just words", "line 1: the document takes keys and values"},
		{"partitions: [batch]", `line 1: an entry of partitions takes keys and values, such as "name: ..."`},
		{"partitions:\n- name: a\n-", "line 3: partitions has an empty entry"},
		{"name: [a, b]", "line 1: name takes a single value"},
		{"&a {<<: *a}", "more than 8 deep"},
		{"requeue: {node_failure: -1}", `line 1: node_failure: "-1" is not a limit: write a number from 0 to 4294967295, or unlimited`},
		{"requeue: {preemption: unlimted}", "or unlimited"},
		{"scheduler: {backfill: fifo}", `"fifo" is not one of shortest_first, priority`},
		{"scheduler: {backfill: unspecified}", "is not one of"},
		{"scheduler: {reservations: 4294967296}", "is not a whole number from 0 to 4294967295"},
		{"blame: {quick_deaths: maybe}", "neither true nor false"},
		{"kill_wait: 30", `line 1: kill_wait: "30" has no unit`},
		{"kill_wait: -5s", "line 1: kill_wait:"},
		{"kill_wait: unlimited", "is not a duration"},
		{"\nnode_timeout: 1s", "line 2: node_timeout: 1s is too short; the least is 2s"},
		{"priority: {max_age: 0}", "max_age: 0s is too short"},
		{"prolog: bin/prolog", "not an absolute path"},
		{`epilog: "/bin/\e[2J"`, "not printable"},
		{"requeue: {exit_codes: [75, 256]}", "256 is not a failing exit status"},
		{"requeue: {exit_codes: [0]}", "0 is not a failing exit status"},
		{"max_array_size: 4000001", "the most is 4000000"},
		{"first_job_id: 0", "first_job_id: 0 is not from 1"},
		{`name: "a b"`, "may hold only letters, digits and . _ -"},
		{"nodes:\n- cpus: 2", "line 2: names: an entry of nodes needs a host list"},
		{`nodes: [{names: "n[2-1]"}]`, "runs backwards"},
		{`nodes: [{names: "../n"}]`, "may hold only"},
		{"nodes: [{names: n, weight: 0}]", "weight: the least is 1"},
		{"nodes: [{names: n, memory: lots}]", "is not a size"},
		{`nodes: [{names: n, features: ["a|b"]}]`, "features:"},
		{"nodes: [{names: n, gpus: [{count: 60}, {count: 5}]}]", "at most 64 GPUs, not 65"},
		{"nodes: [{names: n, sockets: 0}]", "sockets: the least is 1"},
		{"nodes: [{names: n, sockets: 65}]", "at most 64 sockets"},
		{"nodes: [{names: n, sockets: 64, cores_per_socket: 4000000000}]", "cores_per_socket: a node has at most 65536 CPUs"},
		{"nodes: [{names: n, sockets: 2, cores_per_socket: 4, threads_per_core: 2, cpus: 17}]", "17 is more than the 16 threads"},
		{"nodes: [{names: n, sockets: 2, cores_per_socket: 4, reserved_cores: 8}]", "8 leaves none of the 8 cores"},
		{"nodes: [{names: n, memory: 1G, reserved_memory: 1G}]", "1G leaves none of the 1G"},
		{"nodes: [{names: n, sockets: 2, gpus: {sockets: 2}}]", "sockets: the node has no socket 2"},
		{"nodes: [{names: n, cpu_unit: socket}]", "is not one of thread, core"},
		{"nodes: [{names: n, gres: {name: gpu}}]", "GPUs are declared with the key gpus"},
		{"nodes: [{names: n, gres: {name: 'a:b'}}]", "may hold only"},
		{"nodes: [{names: n, gres: [{name: a}, {name: a}]}]", "already has a"},
		{"nodes: [{names: n, gres: {name: a, count: 1.5G}}]", "is not a count"},
		{"nodes: [{names: n, gres: {name: a, count: 1P}}]", "the most is 64T"},
		{"nodes: [{names: n, gpus: 0, gres: {name: shard}}]", "the entry declares none"},
		{"nodes: [{names: n, gres: {name: shard, type: a100}}]", "have no type"},
		{`nodes: [{names: "a[1-60000]"}, {names: "b[1-60000]"}]`, "more than 100000 nodes"},
		{"licenses: [{name: x}, {name: x}]", "already a licence x"},
		{"partitions:\n- {nodes: n}", "line 2: name: a name is needed"},
		{`partitions: [{name: a, nodes: ","}]`, "holds no names"},
		{"partitions:\n- name: a\n- name: a", "line 3: name: there is already a partition a, on line 2"},
		{"partitions:\n- {name: a, default: true}\n- {name: b, default: true}", "line 3: default: a is already the default partition, on line 2"},
		{"partitions: [{name: a, default: false}]", "one partition must be the default"},
		{"partitions:\n- name: a\n  default_time: 2h\n  max_time: 1h", "line 3: default_time: 2h is longer than the max_time of 1h"},
		{"partitions: [{name: a, max_time: 0}]", "write unlimited"},
		{"partitions: [{name: a, default_memory_per_cpu: 2G, max_memory_per_node: 1G}]", "2G is more than the max_memory_per_node of 1G"},
		{switches + " - {name: s1, nodes: n1}\n - {name: s2, nodes: n2}\n - {name: core1, switches: \"sw[1-2]\"}", `line 5: switches: there is no switch "sw1"; did you mean s1?`},
		{switches + " - {name: s, nodes: n1}\n - {name: s, nodes: n2}", "line 4: name: there is already a switch s, on line 3"},
		{switches + " - {name: a, switches: b}\n - {name: b, switches: c}\n - {name: c, switches: a}", "line 3: switches: the switches form a cycle: a > b > c > a"},
		{switches + " - {name: a, switches: a}", "cycle: a > a"},
		{switches + " - {name: s, nodes: n}\n - {name: a, switches: s}\n - {name: b, switches: s}", "line 5: switches: switch s is already below a, on line 4"},
		{switches + " - {name: a, nodes: n}\n - {name: b, nodes: n}", "line 4: nodes: node n is already below switch a, on line 3"},
		{switches + " - {name: a, nodes: n, switches: b}", "both nodes and switches"},
		{switches + " - {name: a}", "neither nodes nor switches"},
		{strings.Repeat("#", limits.Document+1), "larger than 4 MiB"},
		{"administrators: [&a " + strings.Repeat("x", 1<<20) + strings.Repeat(", *a", 1000) + "]", "with its aliases written out"},
		{"nodes: [" + strings.Repeat(`{names: "n[1-100000]"}, `, 1000) + "]", "more than 2000000 names together"},
	} {
		t.Run(fmt.Sprintf("%.40s", test.document), func(t *testing.T) {
			if _, err := Parse([]byte(test.document)); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v\nwant %s", err, test.want)
			}
		})
	}
}

func TestFabricsAndUnwiredNodes(t *testing.T) {
	config := mustParse(t, `
nodes: [{names: "n[11,50]"}]
partitions: [{name: a, nodes: "n[9,31]"}]
topology:
  switches:
    - {name: core, switches: "s[1-2],s1"}
    - {name: s1, nodes: "n[11-12]"}
    - {name: s2, nodes: "n2"}
    - {name: s3, nodes: "n31"}`)
	want := []Fabric{{"core", 3, []string{"n2", "n11", "n12"}}, {"s3", 1, []string{"n31"}}}
	if diff := cmp.Diff(want, Fabrics(config)); diff != "" {
		t.Errorf("Fabrics -want +got:\n%s", diff)
	}
	if diff := cmp.Diff([]string{"n9", "n50"}, Unwired(config)); diff != "" {
		t.Errorf("Unwired -want +got:\n%s", diff)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(site))
	f.Add([]byte("topology: {switches: [&a {name: a, switches: b}, {<<: *a, name: b, switches: '', nodes: n}]}"))
	f.Fuzz(func(t *testing.T, document []byte) {
		config, err := Parse(document)
		if err != nil {
			return
		}
		defaults := 0
		for _, partition := range config.Partitions {
			if partition.Default {
				defaults++
			}
		}
		switches := 0
		for _, fabric := range Fabrics(config) {
			switches += fabric.Switches
		}
		if defaults != 1 || switches != len(config.Topology.Switches) {
			t.Errorf("%d default partitions and %d switches in fabrics: %v", defaults, switches, config)
		}
	})
}
