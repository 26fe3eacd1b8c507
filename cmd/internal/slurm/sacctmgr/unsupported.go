package sacctmgr

import (
	"fmt"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
)

// A refusal is a word of Slurm's sacctmgr that has no use here.
type refusal struct {
	name     string
	shortest int
	why      string
}

var refusedCommands = [...]refusal{
	{"archive", 3, "the history is kept for history_retention, and quorate backup saves it"},
	{"clear", 3, "there is no database daemon to have statistics; use sdiag --reset"},
	{"ping", 4, "the controllers hold the accounts; use scontrol ping"},
	{"reconfigure", 4, "there is no database daemon, and every change takes effect at once"},
	{"shutdown", 4, "there is no database daemon"},
}

var refusedEntities = [...]refusal{
	{"configuration", 4, "there is no database daemon; use scontrol show config"},
	{"coordinators", 3, "use show account WithCoord"},
	{"federations", 1, "there are no federations"},
	{"instances", 1, "a cloud's instances are not recorded; show event says when nodes slept"},
	{"jobs", 1, "a job's record cannot be changed once it has ended; sacct shows it"},
	{"problems", 1, "a change that would leave the accounts inconsistent is refused"},
	{"reservations", 5, "use scontrol show reservation, or sreport reservation Utilization for past ones"},
	{"resources", 4, "licences are in the cluster document; use scontrol show licenses"},
	{"runawayjobs", 2, "there are none, since the controllers themselves keep the history"},
	{"stats", 1, "there is no database daemon to have statistics; use sdiag"},
	{"transactions", 3, "use quorate audit"},
	{"wckeys", 1, "workload keys are not tracked"},
}

// refusedKeys are the keys of accounts, users and qualities of service that cannot be set.
var refusedKeys = [...]refusal{
	{"Comment", 7, "an association has no comment; an account has a Description"},
	{"DefaultWCKey", 8, "workload keys are not tracked"},
	{"Flags", 5, "an account has no flags; name its coordinators with add coordinator"},
	{"GrpJobsAccrue", 8, "every waiting job gains priority with age"},
	{"GrpWall", 4, "use GrpTRESMins"},
	{"LimitFactor", 6, "give the quality of service limits of its own"},
	{"MaxJobsAccrue", 8, "every waiting job gains priority with age"},
	{"MaxJobsAccruePerAccount", 15, "every waiting job gains priority with age"},
	{"MaxJobsAccruePerUser", 15, "every waiting job gains priority with age"},
	{"MinPrioThreshold", 7, "scheduler.reservations says how many jobs get a reserved start"},
	{"NewName", 4, "add the user under the new name, and delete the old one"},
	{"UsageThreshold", 10, "use GrpTRESMins, or a grant"},
	{"WCKeys", 5, "workload keys are not tracked"},
}

// refuse returns an error if the word is one of the refusals.
func refuse(refusals []refusal, word string) error {
	for _, r := range refusals {
		if notation.Abbreviates(word, r.name, r.shortest) {
			return fmt.Errorf("%s is not supported: %s", r.name, r.why)
		}
	}
	return nil
}

func refusedTopic() console.Topic {
	topic := console.Topic{Title: "Refused commands, entities and keys", Columns: []string{"Refused word", "Reason or alternative"}}
	for _, refusals := range [][]refusal{refusedCommands[:], refusedEntities[:], refusedKeys[:]} {
		for _, r := range refusals {
			topic.Rows = append(topic.Rows, []string{r.name, r.why})
		}
	}
	return topic
}
