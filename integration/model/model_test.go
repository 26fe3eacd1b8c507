//go:build model

package model

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The parts of the model are checked apart, since together they have too many states. Changing witnesses
// fits only with a lease of two ticks.
const (
	core    = "LONG=3"
	change  = "LONG=2 CHANGE"
	replace = "LONG=2 REPLACE"
	length  = "LONG=3 LENGTH"
)

// violates searches all states of the model with some macros defined, and reports whether an assertion fails.
func violates(t *testing.T, macros string) bool {
	t.Helper()
	t.Parallel()
	model, err := os.ReadFile("lease.pml")
	if err != nil {
		t.Fatal(err)
	}
	dir, text := t.TempDir(), ""
	for macro := range strings.FieldsSeq(macros) {
		text += "#define " + strings.Replace(macro, "=", " ", 1) + "\n"
	}
	if err := os.WriteFile(filepath.Join(dir, "lease.pml"), append([]byte(text), model...), 0o600); err != nil {
		t.Fatal(err)
	}
	search := exec.Command("sh", "-ec", "spin -a lease.pml; cc -O1 -w -DSAFETY -DNOREDUCE -DMEMLIM=2000 -o pan pan.c; ./pan -n -w24 -m200000")
	search.Dir = dir
	output, err := search.CombinedOutput()
	if err != nil {
		t.Fatalf("this needs spin and cc, which .ci/install installs: %v\n%s", err, output)
	}
	report := string(output)
	t.Log(report)
	if strings.Contains(report, "pan:1: assertion violated") {
		return true
	}
	if !strings.Contains(report, "errors: 0") || strings.Contains(report, "Search not completed") || strings.Contains(report, "too small") {
		t.Fatal("the search did not finish")
	}
	return false
}

func TestTheProtocolHolds(t *testing.T) {
	for _, macros := range []string{core, replace, length} { // replace includes change
		t.Run(macros, func(t *testing.T) {
			if violates(t, macros) {
				t.Error("an assertion fails")
			}
		})
	}
}

// A model that never gave a node up would hold too.
func TestTheModelGetsToTheEnd(t *testing.T) {
	for _, macros := range []string{
		replace + " REACH=(replaced&&term==2&&setOnRecord==NEW)",
		length + " REACH=(givenUp&&held==2&&leaseOnRecord==SHORT)",
	} {
		t.Run(macros, func(t *testing.T) {
			if !violates(t, macros) {
				t.Error("it cannot be reached")
			}
		})
	}
}

func TestPlantedBugsAreFound(t *testing.T) {
	for macros, bugs := range map[string][]string{
		core:    {"RESTART_FORGETS_VOUCHING", "WITNESSES_REVIVE", "NO_BARRIER", "LATE_ANSWER_COUNTS"},
		change:  {"ONE_SET_CARRIES", "CHANGE_KEEPS_CLOCK"},
		replace: {"STRANGER_ENDS_ATTEMPTS", "LEADER_HEARS_BY_NAME", "AGENT_HEARS_BY_NAME"},
		length:  {"OLD_NONCE_SHORTENS", "RAISE_IS_NOT_RECORDED", "ANY_OFFER_SHORTENS", "SHORTEN_IS_NOT_CHECKED"},
	} {
		for _, bug := range bugs {
			t.Run(bug, func(t *testing.T) {
				if !violates(t, macros+" BUG="+bug) {
					t.Error("the model holds with it")
				}
			})
		}
	}
}
