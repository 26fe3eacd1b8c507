package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// names are the users whom a cluster knows by way of KnowingNames.
var names = []string{"alice", "bob", "carol", "olga", "coldfront"}

// UIDOf returns the uid, and so the gid, of such a user.
func UIDOf(name string) uint32 { return uint32(62001 + slices.Index(names, name)) }

// KnowingNames returns an Options.Env under which the daemons' name service also knows alice, bob, carol, olga and
// coldfront. It takes no root, so those users can make calls and have jobs that wait, but not run any.
func KnowingNames(t testing.TB) []string {
	t.Helper()
	var script strings.Builder
	script.WriteString("#!/bin/sh\ncase \"$2 $3\" in\n")
	for _, name := range names {
		fmt.Fprintf(&script, "'passwd %[1]s' | 'passwd %[2]d') echo %[1]s:x:%[2]d:%[2]d::/:/bin/sh ;;\n", name, UIDOf(name))
		fmt.Fprintf(&script, "'initgroups %[1]s') echo %[1]s ;;\n'group %[2]d') echo %[1]s:x:%[2]d: ;;\n", name, UIDOf(name))
	}
	script.WriteString("*) PATH=${PATH#*:} exec getent \"$@\" ;;\nesac\n")
	dir := TempDir(t)
	if err := os.WriteFile(filepath.Join(dir, "getent"), []byte(script.String()), 0o755); err != nil {
		t.Fatal(err)
	}
	return []string{"PATH=" + dir + ":" + os.Getenv("PATH")}
}
