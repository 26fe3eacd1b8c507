// Package sbatch submits a batch script. It is not for outside programs.
//
// Options come from the script's #SBATCH lines, then from the environment, then from the command line,
// and the last wins. A success prints the job's id, and nothing on standard error unless the job
// differs from what was asked for.
package sbatch
