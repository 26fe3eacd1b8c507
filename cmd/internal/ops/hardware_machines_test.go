//go:build machines

package ops

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/agent/topology"
	"github.com/quorate/quorate/config/idlist"
)

// machines gives, for each archive of hwloc's tests, its sockets, cores and threads, its NUMA nodes with their
// cores, and the sockets that its GPUs are near.
var machines = map[string]string{
	"32intel64-2p8co2t-8ve":   "2 16 32; 0:8 1:8;",
	"48amd64-4pa2n6c-sparse":  "4 48 48; 0:6 1:6 2:6 33:6 34:6 45:6 72:6 73:6;",
	"128arm-2pa2n8cluster4co": "2 128 128; 0:32 1:32 2:32 3:32;",
	"nvidiagpunumanodes":      "2 8 32; 0:4 8:4 250:gpu 251:gpu 252:gpu 253:gpu 254:gpu 255:gpu; [0] [0] [0] [1] [1] [1]",
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// unpack returns the directory that holds a machine's sys and proc.
func unpack(t *testing.T, name string) string {
	t.Helper()
	dir := t.TempDir()
	output(t, exec.Command("tar", "-C", dir, "--strip-components=1", "-xjf", filepath.Join(os.Getenv("MACHINES"), name+".tar.bz2")))
	return dir
}

func (r hardwareReport) summary() string {
	text := fmt.Sprintf("%d %d %d;", r.Sockets, r.Cores, r.Threads)
	for _, node := range r.NUMANodes {
		if node.OfGPU {
			text += fmt.Sprintf(" %d:gpu", node.Number)
		} else {
			text += fmt.Sprintf(" %d:%d", node.Number, node.Cores)
		}
	}
	text += ";"
	for _, gpu := range r.GPUs {
		text += fmt.Sprint(" ", gpu.NearSockets)
	}
	return text
}

func TestMachinesAreReadRightly(t *testing.T) {
	for name, want := range machines {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root := unpack(t, name)
			var stdout, stderr bytes.Buffer
			var report hardwareReport
			if code := Main([]string{"hardware", "--json", "--root", root}, &stdout, &stderr); code != 0 || json.Unmarshal(stdout.Bytes(), &report) != nil {
				t.Fatalf("exit %d: %s%s", code, &stdout, &stderr)
			}
			if got := report.summary(); got != want || int(report.Offered.CPUs) != report.Threads {
				t.Errorf("got %s, of which %d CPUs are offered; want %s", got, report.Offered.CPUs, want)
			}
			if want := map[string]string{"nvidiagpunumanodes": "16-87,104-175"}[name]; report.OfflineCPUs != want {
				t.Errorf("the offline CPUs are %q, want %q", report.OfflineCPUs, want)
			}
			compareWithHwloc(t, root)
		})
	}
}

// cpuList matches the answers of hwloc-calc, and not what it says of its input.
var cpuList = regexp.MustCompile(`(?m)^[\d,]+$`)

// compareWithHwloc checks which CPUs make up each socket and each core.
func compareWithHwloc(t *testing.T, root string) {
	host, err := topology.Read(root)
	if err != nil {
		t.Fatal(err)
	}
	ours := map[string][]string{}
	for _, core := range host.Cores {
		ours["core"] = append(ours["core"], idlist.Format(core.Threads))
	}
	for socket := range host.Sockets() {
		_, _, cpus := coresWhere(host, func(core topology.Core) bool { return core.Socket == socket })
		ours["package"] = append(ours["package"], cpus)
	}
	for kind, got := range ours {
		// Without arguments, hwloc-calc answers each line of its input.
		calc := exec.Command("hwloc-calc", "--disallowed", "--input", root, "--quiet", "--physical-output", "--intersect", "pu")
		var questions string
		for index := range got {
			questions += fmt.Sprintln(kind + ":" + fmt.Sprint(index))
		}
		calc.Stdin = strings.NewReader(questions)
		var want []string
		for _, list := range cpuList.FindAllString(output(t, calc), -1) {
			cpus, _ := idlist.Parse(list)
			want = append(want, idlist.Format(cpus))
		}
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("each %s has the CPUs %q, and by hwloc %q", kind, got, want)
		}
	}
}
