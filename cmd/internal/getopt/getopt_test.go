package getopt

import (
	"fmt"
	"strings"
	"testing"
)

func testTable() Table {
	var table Table
	for _, spec := range []string{"-h --noheader $QUIET", "-n --name=NAME --names $NAME", "-t --time=T", "--time-min=T", "-k --nice[=N]"} {
		table = append(table, Ignore(spec, ""))
	}
	return table
}

func describe(uses []Use) string {
	var text string
	for _, use := range uses {
		text += use.Option.Long[0] + "=" + use.Value + ";"
	}
	return text
}

func TestScan(t *testing.T) {
	for args, want := range map[string]string{
		"-hn|x":           "noheader=;name=x;[]",
		"-hnx":            "noheader=;name=x;[]",
		"-n x":            "name= x;[]",
		"-n=x":            "name==x;[]",
		"-n|-h":           "name=-h;[]",
		"--name=":         "name=;[]",
		"--na|x":          "name=x;[]",
		"--time|5":        "time=5;[]",
		"--time-|5":       "time-min=5;[]",
		"--nice|5":        "nice=;[5]",
		"-k5|--nice=6":    "nice=5;nice=6;[]",
		"a|-h|-|--|-t":    "noheader=;[a - -t]",
		"--tim=5":         "option '--tim=5' is ambiguous; possibilities: '--time' '--time-min'",
		"--bogus=1":       "unrecognized option '--bogus=1'",
		"-hZ":             "invalid option -- 'Z'",
		"--noheader=1":    "option '--noheader' doesn't allow an argument",
		"--time":          "option '--time' requires an argument",
		"-h|-t":           "option requires an argument -- 't'",
		"--names|x|-h|y|": "name=x;noheader=;[y ]",
	} {
		line, err := testTable().Scan(strings.Split(args, "|"), false)
		got := describe(line.Uses) + fmt.Sprint(line.Operands)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s; want %s", args, got, want)
		}
	}
}

func TestFirstOperandEndsOptionsInOrder(t *testing.T) {
	line, err := testTable().Scan([]string{"-h", "script", "-t", "--bogus"}, true)
	if got := describe(line.Uses) + fmt.Sprint(line.Operands); err != nil || got != "noheader=;[script -t --bogus]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestFromEnvironment(t *testing.T) {
	for value, want := range map[string]string{"": "noheader=;name=;", "1": "noheader=;name=1;", "0": "name=0;", "No": "name=No;"} {
		if got := describe(testTable().FromEnvironment(func(string) (string, bool) { return value, true })); got != want {
			t.Errorf("%q: got %s; want %s", value, got, want)
		}
	}
}
