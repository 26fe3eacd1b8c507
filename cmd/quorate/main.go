// Command quorate is the daemons of a Quorate cluster, and the commands of its operator.
package main

import (
	"os"

	"github.com/quorate/quorate/agent"
	"github.com/quorate/quorate/cmd/internal/ops"
)

func main() {
	agent.Intercept()
	os.Exit(ops.Main(os.Args[1:], os.Stdout, os.Stderr))
}
