package fsm

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"pgregory.net/rapid"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// allocationStep takes the steps "reset ACCOUNTS", with names in protobuf's text format, "refund JOB" and "balances".
func (s *scenario) allocationStep(verb string, args []string, actor *Actor) {
	switch verb {
	case "reset":
		named := new(rpc.Accounts)
		if err := prototext.Unmarshal([]byte(strings.Join(args, " ")), named); err != nil {
			s.t.Fatal(err)
		}
		s.apply(&Command{Op: &Command_ChangeAccounts{&ChangeAccounts{Changes: &rpc.AccountChanges{ResetUsage: named}}}})
	case "refund":
		for _, refund := range s.apply(&Command{Actor: actor, Op: &Command_RefundAttempts{refundOf(s.job(args[0]))}}).Refunds {
			fmt.Fprintf(&s.out, "%ds to %s\n", refund.BillingSeconds, refund.Account)
		}
	default:
		for b := range s.state.Balances(s.now, func(*rpc.Balance) bool { return true }) {
			for _, a := range b.Allowances {
				whose := strings.Join(strings.Fields(b.Account+" "+b.User+" "+b.Partition+" "+b.Qos+" "+a.Grant.GetName()), "/")
				fmt.Fprintf(&s.out, "%s %s: spent=%d committed=%d left=%d\n", whose, a.Tres, a.SpentSeconds, a.CommittedSeconds, a.LeftSeconds)
			}
		}
	}
}

func refundOf(job *Job) *RefundAttempts {
	return &RefundAttempts{Attempts: []*PastAttempt{{JobId: job.Id, User: job.Owner.Name, Attempt: job.LastAttempt(), Licenses: job.Shape.Resources.GetLicenses()}}}
}

// randomAllocation changes what jobs count against, or what they have spent.
func randomAllocation(t *rapid.T, s *State, now int64) *Command {
	account := pick(t, "a", "b", "root")
	named := pick(t,
		&rpc.Accounts{Grants: []*rpc.Grant{{Account: account, Name: "g", Hours: 1000, StartTime: Timestamp(now), EndTime: Timestamp(now + int64(time.Minute))}}},
		&rpc.Accounts{Associations: []*rpc.Association{{User: pick(t, "u0", "u1"), Account: account, Partition: pick(t, "", "batch")}}},
		&rpc.Accounts{Qos: []*rpc.Qos{{Name: "shared", NoDecay: sometimes(t, 2)}}},
	)
	switch pick(t, "put", "put", "delete", "reset", "config", "refund") {
	case "delete":
		return &Command{Op: &Command_ChangeAccounts{&ChangeAccounts{Changes: &rpc.AccountChanges{Delete: named}}}}
	case "reset":
		return &Command{Op: &Command_ChangeAccounts{&ChangeAccounts{Changes: &rpc.AccountChanges{ResetUsage: named}}}}
	case "config":
		config := table.Edit(s.Config())
		config.Partitions, config.UsageReset = slices.Clone(config.Partitions), pick(t, 0, rpc.UsageReset_USAGE_RESET_DAILY)
		config.Partitions[0] = table.Edit(config.Partitions[0])
		config.Partitions[0].Qos = pick(t, "", "shared")
		return &Command{Op: &Command_SetConfig{&SetConfig{Config: config}}}
	case "refund":
		if job := s.Job(randomID(t, s)); job != nil && job.Run == nil && job.LastAttempt() != nil {
			return &Command{Op: &Command_RefundAttempts{refundOf(job)}}
		}
	}
	return &Command{Op: &Command_ChangeAccounts{&ChangeAccounts{Changes: &rpc.AccountChanges{Put: named}}}}
}

func TestPeriodsBeginAtMidnightUTC(t *testing.T) {
	now := time.Date(2027, time.November, 17, 13, 0, 0, 0, time.UTC).UnixNano() // a Wednesday
	for period, want := range map[rpc.UsageReset]string{
		rpc.UsageReset_USAGE_RESET_DAILY:     "2027-11-17T00 2027-11-18T00",
		rpc.UsageReset_USAGE_RESET_WEEKLY:    "2027-11-14T00 2027-11-21T00",
		rpc.UsageReset_USAGE_RESET_MONTHLY:   "2027-11-01T00 2027-12-01T00",
		rpc.UsageReset_USAGE_RESET_QUARTERLY: "2027-10-01T00 2028-01-01T00",
		rpc.UsageReset_USAGE_RESET_YEARLY:    "2027-01-01T00 2028-01-01T00",
	} {
		hour := func(later int) string {
			return time.Unix(0, periodStart(period, now, later)).UTC().Format("2006-01-02T15")
		}
		if got := hour(0) + " " + hour(1); got != want {
			t.Errorf("%v: got %s, want %s", period, got, want)
		}
	}
}
