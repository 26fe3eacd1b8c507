// Package request builds the request that submits a job. Every front end calls it, so that the same options mean
// the same job however they were written. It is not for outside programs.
//
// # Inputs and outputs
//
// [Build] takes two values:
//
//   - [Options] is what the user asked for, already parsed. sbatch fills it from #SBATCH lines, variables and its
//     command line, and from #PBS and #BSUB lines. The zero value asks for a job with every default.
//   - [Origin] is where the request comes from: the directory, host, umask, resource limits, environment, time and
//     command line, and the dialect of the front end. A command gets it from console.Origin, which reads the
//     process. A server would fill it from its caller's message.
//
// It returns an rpc.SubmitJobRequest and any warnings for the user. The front end prints the warnings, puts an
// error into its own words if it needs to, and sends the request.
//
// # What Build decides
//
// Most options are copied to the job as they are. Build settles those that depend on another option or on the
// origin, so the order in which a front end sets options does not matter:
//
//  1. It picks the one size of memory that counts, and refuses two.
//  2. It merges the options for GPUs, and derives tasks from GPUs or GPUs from tasks.
//  3. It fits the number of nodes to the tasks, and checks it against the nodes that are named.
//  4. It resolves the working directory, a container's paths and relative times against the origin, and records the origin in the job.
//  5. It picks the variables and resource limits that the job inherits.
//  6. It refuses a request that is too large to send.
//
// Build knows nothing of the cluster. Whether a partition exists or the job can ever run is decided by
// server/admission.
//
// # Purity
//
// Build reads no file, clock, variable or other state of the process, prints nothing, and does not change its
// arguments. The request that it returns shares no memory with them, except for the script's text. It can therefore
// run in a server on behalf of another user. An option that names a file, such as --nodefile, is read by the front
// end, with the user's rights.
package request
