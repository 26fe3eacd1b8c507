// Package bench measures Quorate's speed and scale on real daemons, and a Slurm beside it. It holds only
// benchmarks, which docs/performance.md describes. It is not for outside programs.
package bench
