// Package joboptions is the one table of Slurm's options that describe a job, and the parser that follows it.
// sbatch, srun, salloc and scontrol all use it. It is not for outside programs.
//
// # The table
//
// Each option is one row in table.go. The row gives the option's spellings, its variable, its help, and the parser
// that stores its value in a request.Options. It may also say:
//
//   - update: the key under which scontrol update takes the option, and the fields of the job that this changes.
//   - show: the key under which scontrol show job prints it, on a line of its own. The options that Slurm prints
//     in every record have fixed places instead, in scontrol/records.go.
//   - step: how srun passes it on to a step. Without this, the option applies only to a job that srun makes.
//   - srun: the variables that srun reads for it, where they are not the usual ones.
//
// Help, man pages, completions and docs/slurm.md are generated from the rows. The options that are ignored or
// refused are in unsupported.go. docs/development.md adds an option as a worked example.
//
// # The parser
//
// A command makes a [Parser], and puts the parser's options into its own getopt.Table. Applying an option stores a
// typed value in [Parser.Options], and a later use of an option replaces an earlier one. The command applies its
// sources from the weakest to the strongest: a script's directives, then variables, then the command line.
// [Parser.Build] then reads the process's origin and calls request.Build, which checks the options against one
// another. This package only parses values and words errors as Slurm does.
package joboptions
