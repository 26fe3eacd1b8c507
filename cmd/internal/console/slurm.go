package console

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/release"
)

// This file holds the conventions that all of Slurm's commands share: their version, their standard options, and the
// texts that tools match.

// SlurmVersion is the release of Slurm whose commands these follow.
const SlurmVersion = "25.11.0"

// Version is what --version prints. Open MPI reads its first two words.
var Version = "slurm-quorate " + SlurmVersion + " (Quorate " + release.Version + ")"

// Standard returns the options that every command has. The spec spells its help option.
func (c *Console) Standard(helpSpec string) getopt.Table {
	stop := func(err error) getopt.Setter { return func(string) error { return err } }
	clusters := "-M --clusters=LIST --cluster $SLURM_CLUSTERS"
	switch c.Name {
	case "sbatch":
		clusters += " $SBATCH_CLUSTERS"
	case "sreport":
		clusters += " $SREPORT_CLUSTER"
	}
	return getopt.Table{
		getopt.New(clusters, getopt.List(&c.clusters), "fail unless the list names this cluster, or is all"),
		getopt.New(helpSpec, stop(ErrHelp), "print the help"),
		getopt.New("--usage", stop(errUsage), "print the usage line"),
		getopt.New("-V --version", stop(ErrVersion), "print the version"),
	}
}

// NameClusters has the effect of -M, for commands that also take the list as a condition.
func (c *Console) NameClusters(list string) error {
	c.Cluster = "" // An earlier command of a session may have checked another list.
	return getopt.List(&c.clusters)(list)
}

// Banner writes the lines that come before a table's header: the date if asked for, and the cluster
// if -M named it.
func (c *Console) Banner(dated bool) {
	if dated {
		fmt.Fprintln(c.Out, time.Now().Format("Mon Jan 02 15:04:05 2006"))
	}
	if c.Cluster != "" {
		fmt.Fprintln(c.Out, "CLUSTER:", Printable(c.Cluster))
	}
}

// NoOperands refuses operands for a command that takes none.
func NoOperands(line getopt.Line) error {
	if len(line.Operands) > 0 {
		return errors.New("Unrecognized option: " + line.Operands[0])
	}
	return nil
}

// wordings holds the text that Slurm gives for each kind of refusal. Tools match it.
var wordings = [...]string{
	rpc.Problem_PROBLEM_INVALID_VALUE:       "Invalid argument",
	rpc.Problem_PROBLEM_TOO_LARGE:           "Pathname of a file, directory or other parameter too long",
	rpc.Problem_PROBLEM_NOT_PERMITTED:       "Access/permission denied",
	rpc.Problem_PROBLEM_UNKNOWN_JOB:         "Invalid job id specified",
	rpc.Problem_PROBLEM_UNKNOWN_NODE:        "Invalid node name specified",
	rpc.Problem_PROBLEM_UNKNOWN_PARTITION:   "Invalid partition name specified",
	rpc.Problem_PROBLEM_UNKNOWN_USER:        "Invalid user id",
	rpc.Problem_PROBLEM_INVALID_FEATURE:     "Invalid feature specification",
	rpc.Problem_PROBLEM_INVALID_LICENSE:     "Invalid license specification",
	rpc.Problem_PROBLEM_INVALID_RESERVATION: "Requested reservation is invalid",
	rpc.Problem_PROBLEM_INVALID_ARRAY:       "Invalid job array specification",
	rpc.Problem_PROBLEM_INVALID_DEPENDENCY:  "Job dependency problem",
	rpc.Problem_PROBLEM_INVALID_TIME_LIMIT:  "Requested time limit is invalid (missing or exceeds some limit)",
	rpc.Problem_PROBLEM_TOO_MANY_NODES:      "Node count specification invalid",
	rpc.Problem_PROBLEM_TOO_MANY_CPUS:       "More processors requested than permitted",
	rpc.Problem_PROBLEM_UNSATISFIABLE:       "Requested node configuration is not available",
	rpc.Problem_PROBLEM_JOB_FINISHED:        "Job has already finished",
	rpc.Problem_PROBLEM_JOB_PENDING:         "Job is pending execution",
	rpc.Problem_PROBLEM_NOT_REQUEUEABLE:     "Requested operation is presently disabled",
	rpc.Problem_PROBLEM_INVALID_NODE_STATE:  "Invalid node state specified",
	rpc.Problem_PROBLEM_NODES_BUSY:          "Requested nodes are busy",
	rpc.Problem_PROBLEM_INVALID_CONFIG:      "Invalid argument",
	rpc.Problem_PROBLEM_CONFLICT:            "Resource temporarily unavailable",
	rpc.Problem_PROBLEM_INVALID_ACCOUNT:     "Invalid account or account/partition combination specified",
	rpc.Problem_PROBLEM_INVALID_QOS:         "Invalid qos specification",
	rpc.Problem_PROBLEM_OVER_LIMIT:          "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)",
	rpc.Problem_PROBLEM_REJECTED_BY_RULE:    "Job violates a rule of this site",
	rpc.Problem_PROBLEM_CRON_JOB:            "Cannot cancel scrontab jobs without --cron flag",
	rpc.Problem_PROBLEM_IN_USE:              "Job(s) active, cancel job(s) before remove",
	rpc.Problem_PROBLEM_JOB_STARTED:         "Job is no longer pending execution",
	rpc.Problem_PROBLEM_PARTITION_CLOSED:    "Required partition not available (inactive or drain)",
	rpc.Problem_PROBLEM_TOO_MANY_OPEN:       "Resource temporarily unavailable",
}

// Wording returns Slurm's text for a refusal.
func Wording(failure *rpc.Failure) string {
	field := failure.GetField()
	switch {
	case strings.HasSuffix(field, ".nice"):
		return "Invalid --nice value"
	case strings.HasSuffix(field, ".gres"):
		return "Invalid generic resource (gres) specification"
	case field == "partition" && failure.GetProblem() == rpc.Problem_PROBLEM_IN_USE:
		return "Partition is in use"
	case strings.HasSuffix(field, ".min_time"):
		return "Invalid time-min specification (exceeds job's time or other limits)"
	}
	if problem := int(failure.GetProblem()); problem > 0 && problem < len(wordings) && wordings[problem] != "" {
		return wordings[problem]
	}
	return "Unspecified error"
}
