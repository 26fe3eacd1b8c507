package layout_test

import (
	"maps"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/testseed"
)

func hardware(t *testing.T, text string) *rpc.Hardware {
	t.Helper()
	h := new(rpc.Hardware)
	if err := prototext.Unmarshal([]byte(text), h); err != nil {
		t.Fatal(err)
	}
	return h
}

// build returns the node n, which has joined unless detected is nil.
func build(c *rpc.Config, detected *rpc.Hardware) *layout.Machine {
	joined := map[string]*rpc.Hardware{}
	if detected != nil {
		joined["n"] = detected
	}
	return layout.Build(c, maps.All(joined)).Machine("n")
}

func TestWhatANodeOffers(t *testing.T) {
	const (
		shape = "sockets:2 threads_per_core:2 "
		host  = shape + "socket_cores:[4,4] cpus:16 "
		gpus  = host + `gpu_types:["a","a"] gpu_sockets:[1,2] gpu_files:["/dev/nvidia1","/dev/nvidia0"]`
		old   = shape + `cpus:16 memory_mb:1000 gpu_types:"a"` // a hello at cluster version 1
	)
	for _, test := range []struct{ detected, entry, rest, want string }{
		{host, "", "", host},
		{host, "cpus: 16", "", host},
		{host, "cpus: 8", "", shape + "socket_cores:[4,4] cpus:8"},
		{host, "cpus: 5", "", shape + "socket_cores:[3,2] cpus:5"},
		{host, "cpus: 13", "", shape + "socket_cores:[3,3] cpus:12"},
		{host, "cpus: 8, cpu_unit: thread", "cpus: {unit: core}", shape + "socket_cores:[2,2] cpus:8"},
		{host, "cpus: 1, cpu_unit: thread", "", "sockets:1 threads_per_core:2 socket_cores:1 cpus:1"},
		{host, "", "cpus: {unit: core}", shape + "socket_cores:[4,4] cpus:8"},
		{host, "cpus: 16, cpu_unit: core", "", shape + "socket_cores:[4,4] cpus:8"},
		{host, "cpus: 17", "", shape + "cpus:17"},
		{host, "reserved_cores: 3", "", shape + "socket_cores:[3,2] cpus:10 reserved_cores:3"},
		{host, "cpus: 8, reserved_cores: 2", "", shape + "socket_cores:[3,3] cpus:6 reserved_cores:2"},
		{host, "reserved_cores: 99", "", "sockets:1 threads_per_core:2 socket_cores:1 cpus:2 reserved_cores:7"},
		{host, "threads_per_core: 1", "", "sockets:2 threads_per_core:1 socket_cores:[4,4] cpus:8"},
		{host, "sockets: 1, cores_per_socket: 3", "", "sockets:1 threads_per_core:2 socket_cores:3 cpus:6"},
		{shape + "socket_cores:[2,6] cpus:16", "cpus: 6", "", shape + "socket_cores:[2,4] cpus:6"},

		// The agent's settings claim 8.
		{shape + "socket_cores:[4,4] cpus:8", "", "", shape + "socket_cores:[4,4] cpus:8"},
		{shape + "socket_cores:[4,4] cpus:8", "", "cpus: {unit: thread}", shape + "socket_cores:[2,2] cpus:8"},
		{shape + "socket_cores:[4,4] cpus:8", "cpus: 10", "", shape + "cpus:10"},

		{"", "cpus: 8", "", "cpus:8"},
		{"", "sockets: 2, cores_per_socket: 4, threads_per_core: 2", "", host},
		{"", "sockets: 2, threads_per_core: 2, cpus: 16", "", host},
		{"", "sockets: 2, cores_per_socket: 4, threads_per_core: 2, cpus: 8", "", shape + "socket_cores:[4,4] cpus:8"},
		{"", "reserved_cores: 2, reserved_memory: 1G", "", ""},

		{host + "memory_mb:1600 reserved_memory_mb:100", "", "", host + "memory_mb:1500 reserved_memory_mb:100"},
		{host + "memory_mb:1600 reserved_memory_mb:100", "reserved_memory: 0", "", host + "memory_mb:1600"},
		{host + "memory_mb:1600 reserved_memory_mb:100", "memory: 1600", "", host + "memory_mb:1600"},
		{host + "memory_mb:1600", "memory: 1500, reserved_memory: 1G", "", host + "memory_mb:476 reserved_memory_mb:1024"},
		{host + "memory_mb:1600", "reserved_memory: 1T", "", host + "memory_mb:1 reserved_memory_mb:1599"},
		{host + "tmp_disk_mb:9000", "tmp_disk: 2G", "", host + "tmp_disk_mb:2048"},

		{gpus, "", "", host + `gpu_types:["a","a"] gpu_sockets:[1,2]`},
		{gpus, "gpus: 1", "", host + `gpu_types:"" gpu_sockets:1`},
		{gpus, "gpus: {files: '/dev/nvidia[0-1]'}", "", host + `gpu_types:["",""] gpu_sockets:[2,1]`},
		{gpus, "gpus: [{sockets: [0, 1]}, {}]", "", host + `gpu_types:["",""] gpu_sockets:[3,2]`},
		{gpus, "cpus: 1", "", `sockets:1 threads_per_core:2 socket_cores:1 cpus:1 gpu_types:["a","a"]`},
		{gpus, "gres: {name: shard, count: 8}", "", host + `gpu_types:["a","a"] gpu_sockets:[1,2] gres:{name:"shard" count:8}`},
		{host, "gres: {name: shard, count: 8}", "", host},
		{
			host, "gres: [{name: a, count: 2K}, {name: b}, {name: c}]}, {names: n, gres: [{name: b, count: 0}, {name: c, type: x}]", "",
			host + `gres:{name:"a" count:2048} gres:{name:"c" count:1} gres:{name:"c" type:"x" count:1}`,
		},

		{old, "", "", old},
		{old, "cpus: 13, memory: 900, gpus: 2", "", shape + `cpus:13 memory_mb:900 gpu_types:["",""]`},
	} {
		c, err := config.Parse([]byte("nodes: [{names: n, " + test.entry + "}]\n" + test.rest))
		if err != nil {
			t.Fatalf("%s: %v", test.entry, err)
		}
		var detected *rpc.Hardware
		if test.detected != "" {
			detected = hardware(t, test.detected)
		}
		want := hardware(t, test.want)
		if got := build(c, detected).Hardware; !proto.Equal(got, want) {
			t.Errorf("%+v: got %v", test, got)
		}
		if got := build(c, hardware(t, "cpus:1")).Offer(detected); !proto.Equal(got, want) {
			t.Errorf("%+v: a layout from before the node's hello gives %v", test, got)
		}
		if detected != nil && !proto.Equal(detected, hardware(t, test.detected)) {
			t.Errorf("%+v: what was detected has become %v", test, detected)
		}
	}
}

func TestNothingIsReservedTwice(t *testing.T) {
	detected := hardware(t, "sockets:2 threads_per_core:2 socket_cores:[4,4] cpus:16 memory_mb:1600 reserved_memory_mb:100")
	for _, entry := range []string{"", "reserved_cores: 3, reserved_memory: 500", "cpus: 8, reserved_cores: 1, memory: 1000"} {
		c, err := config.Parse([]byte("nodes: [{names: n, " + entry + "}]"))
		if err != nil {
			t.Fatal(err)
		}
		offered := build(c, detected).Hardware
		if again := build(c, layout.Unreserved(offered)).Hardware; !proto.Equal(again, offered) {
			t.Errorf("%s: %v has become %v", entry, offered, again)
		}
	}
}

func TestOfferedCPUsAreWholeCoresThatTheHostHas(t *testing.T) {
	random := testseed.Rand(t)
	for range 20_000 {
		detected := &rpc.Hardware{Sockets: 1 + random.Uint32N(4), ThreadsPerCore: 1 + random.Uint32N(4)}
		for range detected.Sockets {
			cores := 1 + random.Uint32N(6)
			detected.SocketCores, detected.Cpus = append(detected.SocketCores, cores), detected.Cpus+cores*detected.ThreadsPerCore
		}
		entry := &rpc.NodeConfig{
			Names: "n", Cpus: random.Uint32N(2) * random.Uint32N(detected.Cpus+1), CpuUnit: rpc.CpuUnit(random.IntN(3)),
			ReservedCores: random.Uint32N(2) * random.Uint32N(8),
		}
		offered := build(&rpc.Config{Nodes: []*rpc.NodeConfig{entry}}, detected).Hardware

		// Take the cores away one at a time, each from the last of the sockets that have the most.
		var cores, left uint32
		for _, count := range offered.SocketCores {
			cores += count
		}
		want := slices.Clone(detected.SocketCores)
		for left = detected.Cpus / detected.ThreadsPerCore; left > cores; left-- {
			most, last := slices.Max(want), len(want)-1
			for want[last] != most {
				last--
			}
			want[last]--
		}
		whole := offered.Cpus == cores || offered.Cpus == cores*offered.ThreadsPerCore
		if cores == 0 || !whole || entry.Cpus > 0 && offered.Cpus > entry.Cpus || !slices.Equal(offered.SocketCores, want[:offered.Sockets]) {
			t.Fatalf("%v with the entry %v offers %v, and its cores should be %v", detected, entry, offered, want)
		}
	}
}
