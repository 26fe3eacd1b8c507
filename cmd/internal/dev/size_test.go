package dev

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/quorate/quorate/agent/topology"
)

func TestNodesGetCoresOfTheirOwnIfThereAreEnough(t *testing.T) {
	host := new(topology.Host).Claim(1, 5, 2)
	for claimed, want := range map[size]string{
		{CPUs: 4}:                       "[0 1 2 3] [4 5 6 7]",
		{Sockets: 2, CoresPerSocket: 2}: "[0 1 2 3] [4 5 6 7]",
		{CPUs: 5}:                       "[] []",
		{CPUs: 2, CoresPerSocket: 5}:    "[] []",
		{}:                              "[] []",
	} {
		if got := fmt.Sprint(shareOf(host, claimed, 0, 2), shareOf(host, claimed, 1, 2)); got != want {
			t.Errorf("%+v: got %s, want %s", claimed, got, want)
		}
	}
}

func TestADaemonStartsOnItsOwnCPUs(t *testing.T) {
	allowed := topology.AllowedCPUs()
	last := allowed[len(allowed)-1:]
	var out strings.Builder
	cmd := exec.Command("cat", "/proc/self/status")
	cmd.Stdout = &out
	if err := startOn(last, cmd); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil || !strings.Contains(out.String(), fmt.Sprintf("Cpus_allowed_list:\t%d\n", last[0])) {
		t.Errorf("on %v: %v\n%s", last, err, &out)
	}
}
