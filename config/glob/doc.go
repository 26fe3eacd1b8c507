// Package glob finds the programs that a prolog or an epilog names by a pattern, as Slurm does. It is not for outside programs.
package glob
