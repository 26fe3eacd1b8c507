// Package dialect gives the default files of a job, and fills in the patterns in their names. It is not for outside programs.
//
// A job's dialect, in rpc.JobSpec, names the batch system whose conventions the job expects. It decides two
// things: what the job's files are called when it names none, and which variables its processes get. The files
// are here, because the node that opens them and the commands that show them must agree. The variables are in
// agent/variables, because only a node sets them.
//
// For the same reason it has the words for dependencies, which a job is told and the commands read and print.
//
// To add a dialect, give it a value in the enum rpc.Dialect, a row in this package's table, and a file in
// agent/variables. A test in each package fails until it has all three.
//
// Commands such as sbatch link this package, and their start-up time counts, so its table is plain data.
package dialect
