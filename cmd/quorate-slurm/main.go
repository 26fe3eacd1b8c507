// Quorate-slurm is sbatch, squeue and Slurm's other commands. It acts as the command that it is
// linked as, or as the one that its first argument names.
package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/quorate/quorate/cmd/internal/slurm"
)

func main() {
	// Nearly all that a command allocates is live until it exits, so collecting often is wasted work.
	debug.SetGCPercent(400)
	os.Exit(slurm.Main(context.Background(), os.Args, os.Environ(), os.Stdin, os.Stdout, os.Stderr))
}
