//go:build root

package commands

import "testing"

// TestRootCommands runs each script in testdata that has the command users.
func TestRootCommands(t *testing.T) { runScripts(t, true) }
