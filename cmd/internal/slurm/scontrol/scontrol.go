package scontrol

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurm/joboptions"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/suggest"
)

type command struct {
	*console.Console
	style *view.Style
	json  *slurmjson.Output
	// job parses the values of scontrol update JobId, whose keys are jobKeys. showKeys are the options that scontrol
	// show job prints on lines of their own.
	job      *joboptions.Parser
	jobKeys  []joboptions.UpdateKey
	showKeys []joboptions.ShowKey

	oneLine, details, quiet, all bool
}

// A verb is one row of a table of words that scontrol knows.
type verb struct {
	name     string
	shortest int // the fewest letters that stand for it
	usage    string
	help     string // empty for a word that help leaves out
	run      func(ctx context.Context, args []string) error
}

// New returns scontrol.
func New(c *console.Console) console.Command {
	s := &command{Console: c, style: view.NewStyle(c), json: slurmjson.NewOutput(c), job: joboptions.NewParser(c)}
	s.jobKeys, s.showKeys = updateKeys(s.job), s.job.ShowKeys()
	return console.Command{
		Usage:   "[OPTIONS] [COMMAND]",
		Summary: "Show and change jobs, nodes, partitions and reservations. Without a command, it reads commands from its input.",
		Options: slices.Concat(getopt.Table{
			getopt.New("-o --oneliner", getopt.Flag(&s.oneLine), "a line for each record"),
			getopt.New("-d --details", getopt.Flag(&s.details), "show what a job holds on each node"),
			getopt.New("-Q --quiet", getopt.Flag(&s.quiet), "do not say that there is nothing to show"),
			getopt.New("-a --all $SCONTROL_ALL", getopt.Flag(&s.all), "show hidden partitions too"),
			getopt.New("--hide", func(string) error { s.all = false; return nil }, "do not show hidden partitions, which is the default"),
			getopt.Ignore("-F --future", "every node is shown"),
			getopt.Ignore("-v --verbose", "there is nothing more to report"),
			getopt.Ignore("--federation", "there are no federations"),
			getopt.Ignore("--local", "there are no federations"),
			getopt.Ignore("--sibling", "there are no federations"),
			getopt.Refuse("-u --uid=USER", "a command acts as the user who runs it"),
		}, s.json.Options(), c.Standard("-h --help")),
		Topics:     []console.Topic{s.topic()},
		CallFailed: "slurm_update error: ",
		Run:        s.run,
	}
}

func (s *command) verbs() []verb {
	fail := func(err error) func(context.Context, []string) error {
		return func(context.Context, []string) error { return err }
	}
	return slices.Concat([]verb{
		{"show", 3, "", "", s.show},
		{"ping", 3, "", "say which controllers answer, the leader first", s.ping},
		{"hold", 4, "JOBS", "keep jobs from starting; JOBS is a list of ids, or Name=NAME", s.hold(false)},
		{"uhold", 5, "JOBS", "the same, but the owner may release them", s.hold(true)},
		{"release", 3, "JOBS", "lift holds, and reset the requeue counters", s.release},
		{"requeue", 3, "[Incomplete] JOBS", "put running or finished jobs back in the queue; with Incomplete, only running ones", s.requeue(false)},
		{"requeuehold", 8, "[Incomplete] [State=SpecialExit] JOBS", "the same, and hold them, perhaps in the state SPECIAL_EXIT", s.requeue(true)},
		{"top", 3, "JOBS", "put waiting jobs ahead of their owner's others, by raising the nice values of those", s.top},
		{"wait_job", 2, "JOB", "wait until a job has started and its prologs have passed", s.waitJob},
		{"completing", 2, "", "list the jobs that are ending, and the nodes that they wait for", s.completing},
		{"write", 5, "batch_script JOB [FILE|-]", "save a job's script, by default as slurm-JOB.sh", s.write},
		{"update", 1, "NodeName=HOSTS State=STATE [Reason=TEXT]", "DRAIN, DOWN, RESUME, UNDRAIN, POWER_DOWN, POWER_DOWN_ASAP, POWER_DOWN_FORCE or POWER_UP nodes; DOWN takes PoweredOff=yes", s.update},
		{"update", 1, "NodeName=HOSTS KEY=TEXT...", "write a Comment, Extra, InstanceId or InstanceType on nodes, with or without a State; empty text clears it", s.update},
		{"update", 1, "JobId=JOBS KEY=VALUE...", "keys: " + strings.Join(s.jobKeyNames(), ", "), s.update},
		{"update", 1, "PartitionName=NAME KEY=VALUE...", "keys: " + strings.Join(partitionKeyNames()[1:], ", "), s.update},
		{"create", 2, "reservation KEY=VALUE...", "keys: " + strings.Join(reservationKeys[:], ", "), s.create},
		{"create", 2, "PartitionName=NAME Nodes=HOSTS|ALL [KEY=VALUE...]", "add a partition to the cluster document", s.create},
		{"update", 1, "ReservationName=NAME KEY=VALUE...", "change a reservation; Users, Groups, Accounts and Flags also take += and -=", s.update},
		{"delete", 3, "ReservationName=NAME", "remove a reservation", s.delete},
		{"delete", 3, "PartitionName=NAME", "take a partition that has no jobs out of the cluster document", s.delete},
		{"delete", 3, "NodeName=HOSTS", "remove nodes that have no jobs from everything but the history", s.delete},
		{"reboot", 3, "[ASAP] [nextstate=RESUME|DOWN] [reason=TEXT] HOSTS|ALL", "reboot nodes once they are idle; ASAP drains them meanwhile", s.reboot},
		{"reboot_nodes", 7, "", "", s.reboot},
		{"cancel_reboot", 3, "HOSTS", "take back reboots that have not begun", s.cancelReboot},
		{"update", 1, "StepId=JOB[.STEP] TimeLimit=[+|-]TIME", "change when a running step, or each of a job's, is ended", s.update},
		{"notify", 3, "JOB MESSAGE", "print a line on the standard error of a job's script, srun or salloc", s.notify},
		{"listpids", 5, "[JOB[.STEP]|*] [NODE]", "list the processes of your jobs on this node or another; root sees everyone's", s.listProcesses},
		{"listjobs", 5, "[NODE]", "the same for the jobs", s.listJobs},
		{"liststeps", 5, "[NODE]", "the same for the steps", s.listSteps},
		{"pidinfo", 3, "PID", "say which job a process of this node belongs to, and when that ends", s.pidInfo},
		{"token", 3, "[lifespan=SECONDS] [username=USER]", "print SLURM_JWT=TOKEN, for quorate rest; it lasts 1800 seconds, or up to 7 days", s.token},
		{"power", 3, "up|down [asap|force] HOSTS|ALL [Reason=TEXT]", "wake nodes, or put them to sleep", s.power},
		{"getaddrs", 8, "HOSTS", "the address of each node's agent", s.getAddresses},
		{"gethost", 7, "NODE", "a node's host name, which is its own name", s.getHost},
		{"help", 2, "", "", fail(console.ErrHelp)},
		{"version", 4, "", "", fail(console.ErrVersion)},
	}, s.sessionVerbs(), refusedVerbs())
}

func (s *command) topic() console.Topic {
	topic := console.Topic{Title: "Commands", Columns: []string{"Command", "Meaning"}}
	add := func(prefix string, verbs []verb) {
		for _, v := range verbs {
			if v.help != "" {
				topic.Rows = append(topic.Rows, []string{strings.TrimSpace(prefix + v.name + " " + v.usage), v.help})
			}
		}
	}
	add("show ", s.entities())
	add("", s.verbs())
	return topic
}

func (s *command) run(ctx context.Context, line getopt.Line) error {
	if len(line.Operands) == 0 {
		return s.Interact(ctx, New(s.Console), s.execute)
	}
	return s.execute(ctx, line.Operands)
}

func (s *command) execute(ctx context.Context, words []string) error {
	s.style.Now = time.Now()
	return dispatch(ctx, s.verbs(), words, "invalid keyword: %s")
}

// dispatch runs the verb that the first argument names.
func dispatch(ctx context.Context, verbs []verb, args []string, unknown string) error {
	var names []string
	for _, v := range verbs {
		if notation.Abbreviates(args[0], v.name, v.shortest) {
			return v.run(ctx, args[1:])
		}
		names = append(names, v.name)
	}
	lines := []string{fmt.Sprintf(unknown, args[0])}
	if nearest := suggest.Nearest(args[0], names); nearest != "" {
		lines = append(lines, "did you mean "+nearest+"?")
	}
	return console.Exit(1, lines...)
}

// A setting is a Key=value argument.
type setting struct {
	key, value string
	change     byte // '+' for Key+=value, '-' for Key-=value
}

// relativeKeys also take += and -=.
var relativeKeys = [...]string{"TimeLimit", "Duration", "Users", "Groups", "Accounts", "Flags"}

// parseSettings reads Key=value arguments, where each key is one of keys or the start of one. The first
// argument may also be a key and its value as two words. It refuses a key that is among the refused ones by name, but passes
// over one whose value is what always holds here.
func parseSettings(args, keys []string, refused ...refusedKey) ([]setting, error) {
	if len(args) > 1 && !strings.Contains(args[0]+args[1], "=") {
		args = append([]string{args[0] + "=" + args[1]}, args[2:]...)
	}
	var settings []setting
	for _, arg := range args {
		word, value, found := strings.Cut(arg, "=")
		var change byte
		if strings.HasSuffix(word, "+") || strings.HasSuffix(word, "-") {
			word, change = word[:len(word)-1], word[len(word)-1]
		}
		i := slices.IndexFunc(keys, func(key string) bool { return strings.EqualFold(word, key) })
		name, refusal := findRefused(refused, word)
		if i < 0 && !strings.EqualFold(word, name) {
			i = slices.IndexFunc(keys, func(key string) bool { return notation.Abbreviates(word, key, 3) })
		}
		switch {
		case i < 0 && refusal != nil && found && refusal.alwaysIs(value):
			continue
		case i < 0 && refusal != nil:
			return nil, badSetting(arg, name+" is not supported: "+refusal.why)
		case i < 0:
			return nil, badSetting(arg, "The parameters are "+strings.Join(keys, ", "))
		case !found && keys[i] != "Nice":
			return nil, badSetting(arg, keys[i]+" needs a value, as in "+keys[i]+"=VALUE")
		case change != 0 && !slices.Contains(relativeKeys[:], keys[i]):
			return nil, badSetting(arg, keys[i]+" takes neither += nor -=: give its whole value")
		}
		isPath := keys[i] == "WorkDir" || strings.HasPrefix(keys[i], "Std")
		if err := getopt.Text(new(string))(value); err != nil && !isPath {
			return nil, fmt.Errorf("%s: %w", keys[i], err)
		}
		settings = append(settings, setting{keys[i], value, change})
	}
	return settings, nil
}

func badSetting(arg, cause string) error {
	return console.Exit(1, "Update of this parameter is not supported: "+arg, "Request aborted", cause)
}

func (s *command) update(ctx context.Context, args []string) error {
	names := func(key string, shortest int) bool { return hasKey(args, key, shortest) }
	switch {
	case names("StepId", 4):
		return s.updateStep(ctx, args)
	case names("JobId", 3), names("JobName", 4):
		return s.updateJobs(ctx, args)
	case names("PartitionName", 3) && !names("ReservationName", 3):
		return s.updatePartition(ctx, args)
	case names("ReservationName", 3) && !names("NodeName", 5):
		return s.updateReservation(ctx, args)
	case names("NodeName", 3):
		return s.updateNodes(ctx, args)
	case names("Name", 4):
		return s.updateJobs(ctx, args)
	}
	if err := refuseEntity(args); err != nil {
		return err
	}
	return console.Exit(1, "No valid entity in update command", `Input line must include "JobId", "NodeName", "PartitionName" or "ReservationName"`)
}

// hasKey reports whether some argument begins with a key, or with enough of it.
func hasKey(args []string, key string, shortest int) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		word, _, _ := strings.Cut(arg, "=")
		return notation.Abbreviates(word, key, shortest)
	})
}

func (s *command) create(ctx context.Context, args []string) error {
	switch {
	case len(args) == 0:
		return console.Exit(1, "too few arguments for create keyword")
	case hasKey(args, "ReservationName", 3), hasKey(args, "reservations", 3):
		return s.createReservation(ctx, args)
	case hasKey(args, "StartTime", 4) && (hasKey(args, "Duration", 3) || hasKey(args, "EndTime", 3)):
		return s.createReservation(ctx, args)
	case hasKey(args, "PartitionName", 3):
		return s.createPartition(ctx, args)
	case hasKey(args, "NodeName", 5):
		return errors.New("create NodeName is not supported: a node joins by itself, and the nodes of the cluster document declare one before that; see quorate config apply")
	}
	return s.Fail(1, "Invalid creation entity: "+args[0], "scontrol creates a PartitionName=NAME or a reservation")
}

func (s *command) delete(ctx context.Context, args []string) error {
	switch {
	case len(args) == 0:
		return console.Exit(1, "too few arguments for delete keyword")
	case hasKey(args[:1], "NodeName", 3):
		return s.deleteNodes(ctx, args)
	case hasKey(args[:1], "PartitionName", 3):
		return s.deletePartition(ctx, args)
	case hasKey(args[:1], "ReservationName", 3), hasKey(args[:1], "reservations", 3):
		return s.deleteReservation(ctx, args)
	}
	return console.Exit(1, "Invalid deletion entity: "+args[0], "scontrol: error: scontrol deletes a NodeName, a PartitionName or a ReservationName; scancel ends a job")
}
