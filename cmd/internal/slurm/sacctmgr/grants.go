package sacctmgr

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/rpc"
)

const grantFormat = "Account,Name,Hours,Start,End,Description"

type grantKey struct{ account, name string }

func grantSettings(now time.Time) []setting[*rpc.Grant] {
	type grant = *rpc.Grant
	moment := func(spec string, field func(grant) **timestamppb.Timestamp) setting[grant] {
		return setting[grant]{
			spec: spec, width: 19, get: func(g grant) string { return notation.FormatTime((*field(g)).AsTime().In(now.Location()), now, "") },
			set: plain(func(g grant, value string) error {
				at, err := notation.ParseTime(value, now.Truncate(time.Second))
				*field(g) = timestamppb.New(at)
				return err
			}),
		}
	}
	return []setting[grant]{
		{spec: "Hours", width: 12, get: func(g grant) string { return strconv.FormatUint(g.Hours, 10) }, set: setHours},
		moment("Start/StartTime", func(g grant) **timestamppb.Timestamp { return &g.StartTime }),
		moment("End/EndTime", func(g grant) **timestamppb.Timestamp { return &g.EndTime }),
		text("Description=Descr", 20, func(g grant) *string { return &g.Description }),
	}
}

func setHours(g *rpc.Grant, a assignment) error {
	hours, err := strconv.ParseUint(a.value, 10, 62)
	switch {
	case err != nil:
		return fmt.Errorf("%.40q is not a whole number of billing-hours", a.value)
	case a.sign == "+":
		g.Hours += hours
	case a.sign == "-" && hours > g.Hours:
		return fmt.Errorf("grant %s has only %d", g.Name, g.Hours)
	case a.sign == "-":
		g.Hours -= hours
	default:
		g.Hours = hours
	}
	return nil
}

func grantFields(now time.Time) table.Set[*rpc.Grant] {
	fields := []table.Field[*rpc.Grant]{table.Column("Account", 10, (*rpc.Grant).GetAccount), table.Column("Name", 10, (*rpc.Grant).GetName)}
	for _, s := range grantSettings(now) {
		fields = append(fields, table.Column(s.spec, s.width, s.get))
	}
	return table.Set[*rpc.Grant]{Fields: fields}
}

// pickGrants returns the grants that a request's conditions match, by account and then in order of time.
func (d *draft) pickGrants(r request) []*rpc.Grant {
	picked := slices.DeleteFunc(slices.Collect(maps.Values(d.grants)), func(g *rpc.Grant) bool {
		return !matches(r.accounts, g.Account) || !matches(r.grants, g.Name)
	})
	slices.SortFunc(picked, func(a, b *rpc.Grant) int {
		return cmp.Or(cmp.Compare(a.Account, b.Account), a.StartTime.AsTime().Compare(b.StartTime.AsTime()))
	})
	return picked
}

func (d *draft) applyToGrant(grant *rpc.Grant, assignments []assignment) error {
	for _, a := range assignments {
		if _, err := assign(grantSettings(d.now), "", grant, a); err != nil {
			return err
		}
	}
	return nil
}

func (d *draft) reportGrant(g *rpc.Grant) {
	local := func(at *timestamppb.Timestamp) string {
		return notation.FormatTime(at.AsTime().In(d.now.Location()), d.now, "")
	}
	d.reportf("  A = %-10s N = %-10s %d billing-hours from %s to %s", g.Account, g.Name, g.Hours, local(g.StartTime), local(g.EndTime))
}

func (d *draft) addGrants(r request) error {
	const usage = "write add grant [NAME] Account=LIST Hours=N [Start=TIME] End=TIME"
	switch {
	case len(r.accounts) == 0:
		return errors.New("the account is missing: " + usage)
	case valueOf(r.assignments, "Hours", 3) == "":
		return errors.New("the hours are missing: " + usage)
	case valueOf(r.assignments, "EndTime", 3) == "":
		return errors.New("the end is missing: " + usage)
	case len(r.grants) > 1:
		return errors.New("a grant has one name: " + usage)
	}
	d.reportf(" Adding Grant(s)")
	for _, account := range r.accounts {
		grant := &rpc.Grant{Account: account, StartTime: timestamppb.New(d.now.Truncate(time.Second))}
		if err := d.applyToGrant(grant, r.assignments); err != nil {
			return err
		}
		grant.Name = append(r.grants, grant.StartTime.AsTime().In(d.now.Location()).Format(time.DateOnly))[0]
		key := grantKey{account, grant.Name}
		if d.grants[key] != nil {
			return fmt.Errorf("account %s has a grant %s already; to add hours to it, write modify grant %[2]s where Account=%[1]s set Hours+=N", account, grant.Name)
		}
		d.grants[key] = grant
		d.reportGrant(grant)
	}
	return nil
}

// changeGrants calls a function for each grant that a request of modify or delete picks.
func (d *draft) changeGrants(r request, heading string, change func(*rpc.Grant) error) error {
	if len(r.accounts)+len(r.grants) == 0 {
		return errors.New("name the grants, or give Account=NAME")
	}
	picked := d.pickGrants(r)
	if last := len(picked) - 1; len(r.accounts) == 0 && last > 0 && picked[0].Account != picked[last].Account {
		return fmt.Errorf("both %s and %s have such a grant: say which are meant, with where Account=LIST", picked[0].Account, picked[last].Account)
	}
	d.reportf("%s", heading)
	for _, grant := range picked {
		if err := change(grant); err != nil {
			return err
		}
		d.reportGrant(grant)
	}
	return nil
}

func (d *draft) removeGrant(grant *rpc.Grant) error {
	delete(d.grants, grantKey{grant.Account, grant.Name})
	return nil
}
