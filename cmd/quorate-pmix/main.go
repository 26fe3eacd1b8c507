// Command quorate-pmix serves PMIx to one step's tasks on one node. The node starts it; it is not for people to run.
//
// It is a program of its own because it loads libpmix, and so cannot be static.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/quorate/quorate/agent/step/pmix"
	"github.com/quorate/quorate/cmd/internal/pmixserver"
)

func main() {
	var err error
	switch strings.Join(os.Args[1:], " ") {
	case pmix.CheckCommand:
		err = pmixserver.Check(os.Stdout)
	case pmix.ServeCommand:
		err = pmixserver.Serve()
	default:
		fmt.Fprintf(os.Stderr, "Usage: %s %s\nSay whether this host can serve PMIx to the tasks of srun.\n", pmix.Program, pmix.CheckCommand)
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
