// Package sbatch submits a batch script. It is not for outside programs.
//
// A submission takes these steps, in command.run:
//
//  1. It loads the script from a file, standard input or --wrap, and checks it (script.go).
//  2. It applies options to a joboptions.Parser from four sources, and the last wins: the script's #PBS and #BSUB
//     lines (foreign.go, pbs.go, lsf.go), its #SBATCH lines (directives.go), SBATCH_* variables, and the command line.
//  3. request.Build turns the options and the process's origin into an rpc.SubmitJobRequest.
//  4. The SDK, rpc/client, sends that to the local daemon, which forwards it to the leader. The job's path continues
//     in server/api.
//
// On success sbatch prints the job's id. It prints nothing on standard error unless the job differs from what was
// asked for, because some tools parse both streams together.
package sbatch
