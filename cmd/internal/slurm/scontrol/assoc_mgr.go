package scontrol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// assocQuery is the arguments of show assoc_mgr. An empty list picks everything.
type assocQuery struct{ users, accounts, qos, flags []string }

func picks(list []string, name string) bool { return len(list) == 0 || slices.Contains(list, name) }

func parseAssocQuery(args []string) (q assocQuery, err error) {
	for _, arg := range args {
		key, value, _ := strings.Cut(arg, "=")
		switch list := items(value); {
		case len(list) == 0:
			return q, console.Exit(1, "invalid entity: "+arg+" for keyword:show assoc_mgr", "scontrol: error: it takes users=, accounts=, qos= and flags=, each with a list")
		case notation.Abbreviates(key, "users", 1):
			q.users = append(q.users, list...)
		case notation.Abbreviates(key, "accounts", 1):
			q.accounts = append(q.accounts, list...)
		case notation.Abbreviates(key, "qos", 1):
			q.qos = append(q.qos, list...)
		case notation.Abbreviates(key, "flags", 1):
			kinds := []string{"users", "associations", "qos"}
			for _, flag := range list {
				i := slices.IndexFunc(kinds, func(kind string) bool { return notation.Abbreviates(flag, kind, 1) })
				if i < 0 {
					return q, console.Exit(1, "invalid flag '"+flag+"', valid options are 'Assoc, QOS, and/or Users'")
				}
				q.flags = append(q.flags, kinds[i])
			}
		default:
			return q, console.Exit(1, "invalid entity: "+arg+" for keyword:show assoc_mgr", "scontrol: error: it takes users=, accounts=, qos= and flags=")
		}
	}
	return q, nil
}

// holder names an account, an association or a quality of service.
type holder struct{ account, user, partition, qos string }

// assocState is all that show assoc_mgr prints. What private_data hides from the caller is missing from it.
type assocState struct {
	config   *rpc.Config
	all      *rpc.Accounts
	tres     []string
	accounts map[string]*rpc.Account
	balances map[holder]*rpc.Balance
	shares   map[holder]*rpc.Share // of the default tree, where its levels are accounts and users
	usage    float64               // of that whole tree
}

func (s *command) fetchAssocState(ctx context.Context) (*assocState, error) {
	cluster, err := s.Client(ctx)
	if err != nil {
		return nil, err
	}
	config, err := view.Config(ctx, s.Console)
	if err != nil {
		return nil, err
	}
	nodes, err := view.Nodes(ctx, s.Console)
	if err != nil {
		return nil, err
	}
	accounts, err := cluster.GetAccounts(ctx, new(rpc.GetAccountsRequest))
	if err != nil {
		return nil, err
	}
	balances, err := cluster.ListBalances(ctx, &rpc.ListBalancesRequest{InUse: true})
	if err != nil {
		return nil, err
	}
	state := &assocState{
		config: config.GetConfig(), all: accounts.GetAccounts(), tres: allTres(config.GetConfig(), nodes),
		accounts: map[string]*rpc.Account{}, balances: map[holder]*rpc.Balance{}, shares: map[holder]*rpc.Share{},
	}
	for _, account := range state.all.GetAccounts() {
		state.accounts[account.GetName()] = account
	}
	for _, b := range balances.GetBalances() {
		state.balances[holder{b.GetAccount(), b.GetUser(), b.GetPartition(), b.GetQos()}] = b
	}
	for share, err := range cluster.Shares(ctx, new(rpc.ListSharesRequest)) {
		if err != nil {
			return nil, err
		}
		switch path := append([]string{"root"}, share.GetPath()...); share.GetKind() {
		case "":
			state.shares[holder{account: "root"}], state.usage = share, share.GetUsage()
		case "account":
			state.shares[holder{account: path[len(path)-1]}] = share
		case "user":
			state.shares[holder{account: path[len(path)-2], user: path[len(path)-1]}] = share
		}
	}
	return state, nil
}

func (s *command) showAssociations(ctx context.Context, args []string) error {
	if s.json.Wanted() {
		return errors.New("show assoc_mgr has no --json; sacctmgr show and sshare have")
	}
	q, err := parseAssocQuery(args)
	if err != nil {
		return err
	}
	state, err := s.fetchAssocState(ctx)
	if err != nil {
		return s.CallFailed("slurm_load_assoc_mgr_info error: ", err)
	}
	fmt.Fprintln(s.Out, "Current Association Manager state")
	section := func(kind, title string, records func(assocQuery) []record) {
		if !picks(q.flags, kind) {
			return
		}
		blank := choose(s.oneLine, "", "\n")
		fmt.Fprintln(s.Out, blank+title+" Records"+blank)
		for _, r := range records(q) {
			s.printIndented(r)
		}
	}
	section("users", "User", state.userRecords)
	section("associations", "Association", state.associationRecords)
	section("qos", "QOS", state.qosRecords)
	return nil
}

func (a *assocState) userRecords(q assocQuery) (records []record) {
	defaults, levels := map[string]string{}, map[string]string{}
	for _, level := range a.all.GetUserLevels() {
		defaults[level.GetUser()], levels[level.GetUser()] = "", choose(level.GetLevel() == rpc.AdminLevel_ADMIN_LEVEL_OPERATOR, "Operator", "Administrator")
	}
	for _, user := range a.config.GetAdministrators() {
		defaults[user], levels[user] = "", "Administrator"
	}
	for _, association := range a.all.GetAssociations() {
		defaults[association.GetUser()] = choose(association.GetDefault(), association.GetAccount(), defaults[association.GetUser()])
	}
	for _, user := range slices.Sorted(maps.Keys(defaults)) {
		if picks(q.users, user) {
			var r record
			r.addf("UserName=%s DefAccount=%s DefWckey= AdminLevel=%s", user, defaults[user], cmp.Or(levels[user], "None"))
			records = append(records, r)
		}
	}
	return records
}

// associationRecords lists the tree from the top: each account, then its users, then the accounts below it.
func (a *assocState) associationRecords(q assocQuery) (records []record) {
	members, children := map[string][]*rpc.Association{}, map[string][]*rpc.Account{}
	for _, association := range a.all.GetAssociations() {
		members[association.GetAccount()] = append(members[association.GetAccount()], association)
	}
	for _, account := range a.all.GetAccounts() {
		parent := a.accounts[account.GetParent()].GetName() // It is empty at the top.
		children[parent] = append(children[parent], account)
	}
	var visit func(parent string)
	visit = func(parent string) {
		for _, account := range children[parent] {
			for _, association := range append([]*rpc.Association{{Account: account.GetName(), Terms: account.GetTerms()}}, members[account.GetName()]...) {
				if picks(q.accounts, account.GetName()) && (association.GetUser() == "" || picks(q.users, association.GetUser())) {
					records = append(records, a.describeAssociation(association))
				}
			}
			visit(account.GetName())
		}
	}
	visit("")
	return records
}

// inherited returns the limits on each user and each job that hold for an association, with its priority.
func (a *assocState) inherited(association *rpc.Association) *rpc.Terms {
	terms := &rpc.Terms{PerUser: new(rpc.Quota), PerJob: new(rpc.JobCap)}
	terms.Inherit(association.GetTerms())
	for account := a.accounts[association.GetAccount()]; account != nil; account = a.accounts[account.GetParent()] {
		terms.Inherit(account.GetTerms())
	}
	return terms
}

func (a *assocState) describeAssociation(association *rpc.Association) (r record) {
	account, user, terms := association.GetAccount(), association.GetUser(), a.inherited(association)
	balance := a.balances[holder{account: account, user: user, partition: association.GetPartition()}]
	r.addf("ClusterName=%s Account=%s UserName=%s Partition=%s Priority=%d", a.config.GetName(), account, user, association.GetPartition(), terms.GetPriority())
	if share := a.shares[holder{account: account, user: user}]; share != nil {
		r.addf("SharesRaw/Norm/Level/Factor=%d/%.2f/%.0f/%.2f", share.GetShares(), share.GetShareFraction(),
			ratio(float64(share.GetShares()), share.GetShareFraction()), share.GetFactor())
		r.addf("UsageRaw/Norm/Efctv=%.2f/%.2f/%.2f", share.GetUsage(), ratio(share.GetUsage(), a.usage), share.GetUsageFraction())
	}
	r.addf("ParentAccount=%s DefAssoc=%s", choose(user == "", a.accounts[account].GetParent(), ""), choose(association.GetDefault(), "Yes", "No"))
	group, use := cmp.Or(association.GetTerms().GetGroup(), new(rpc.Quota)), balance.GetInUse()
	r.addf("GrpJobs=%s", limitAndUse(group.RunningJobs, use.GetRunningJobs(), use != nil))
	r.addf("GrpSubmitJobs=%s", limitAndUse(group.SubmittedJobs, use.GetSubmittedJobs(), use != nil))
	a.describeGroup(&r, group, balance)
	perUser := func(limit *uint32, used uint64) string {
		return choose(limit == nil, "", limitAndUse(limit, used, use != nil && user != ""))
	}
	r.addf("MaxJobs=%s MaxSubmitJobs=%s MaxWallPJ=%s", perUser(terms.PerUser.RunningJobs, use.GetRunningJobs()),
		perUser(terms.PerUser.SubmittedJobs, use.GetSubmittedJobs()), wallMinutes(terms.PerJob))
	describeJobCap(&r, terms.PerJob)
	return r
}

func (a *assocState) qosRecords(q assocQuery) (records []record) {
	for _, qos := range a.all.GetQos() {
		if picks(q.qos, qos.GetName()) {
			records = append(records, a.describeQos(qos))
		}
	}
	return records
}

func (a *assocState) describeQos(qos *rpc.Qos) (r record) {
	balance, group := a.balances[holder{qos: qos.GetName()}], cmp.Or(qos.GetGroup(), new(rpc.Quota))
	use := balance.GetInUse()
	r.addf("QOS=%s", qos.GetName())
	if balance != nil {
		r.addf("UsageRaw=%d.000000", countsOf(balance.GetSpentSeconds())[rpc.TresBilling])
	}
	r.addf("GrpJobs=%s GrpSubmitJobs=%s", limitAndUse(group.RunningJobs, use.GetRunningJobs(), use != nil), limitAndUse(group.SubmittedJobs, use.GetSubmittedJobs(), use != nil))
	a.describeGroup(&r, group, balance)
	r.addf("MaxWallPJ=%s", wallMinutes(qos.GetPerJob()))
	describeJobCap(&r, qos.GetPerJob())
	r.addf("MinTRESPJ=%s", listTres(qos.GetLeastPerJob()))
	r.addf("PreemptMode=%s", strings.TrimPrefix(cmp.Or(qos.GetPreemptMode(), rpc.PreemptMode_PREEMPT_MODE_OFF).String(), "PREEMPT_MODE_"))
	r.addf("Priority=%d", qos.GetPriority())
	each := func(kind, suffix string, quota *rpc.Quota, uses []*rpc.QuotaUse, name func(*rpc.QuotaUse) string) {
		r.addf("%s Limits", kind)
		if len(uses) == 0 {
			r.addf("    No %ss", kind)
		}
		for _, use := range uses {
			r.addf("  %s", name(use))
			r.addf("    MaxJobs%s=%s MaxSubmitJobs%[1]s=%[3]s", suffix,
				limitAndUse(quota.RunningJobs, use.GetRunningJobs(), true), limitAndUse(quota.SubmittedJobs, use.GetSubmittedJobs(), true))
			r.addf("    MaxTRES%s=%s", suffix, a.tresAndUse(quotaTres(quota), use.GetHeld(), 1, true))
		}
	}
	each("Account", "PA", cmp.Or(qos.GetPerAccount(), new(rpc.Quota)), balance.GetByAccount(), func(use *rpc.QuotaUse) string { return view.OrNull(use.GetName()) })
	each("User", "PU", cmp.Or(qos.GetPerUser(), new(rpc.Quota)), balance.GetByUser(), func(use *rpc.QuotaUse) string { return fmt.Sprintf("%s(%d)", use.GetName(), use.GetUid()) })
	return r
}

func (a *assocState) describeGroup(r *record, group *rpc.Quota, balance *rpc.Balance) {
	known := balance != nil
	r.addf("GrpTRES=%s", a.tresAndUse(quotaTres(group), balance.GetInUse().GetHeld(), 1, known))
	r.addf("GrpTRESMins=%s", a.tresAndUse(group.GetMinutes(), balance.GetSpentSeconds(), 60, known))
	r.addf("GrpTRESRunMins=%s", a.tresAndUse(group.GetRunningMinutes(), balance.GetRunningSeconds(), 60, known))
}

func describeJobCap(r *record, most *rpc.JobCap) {
	most = cmp.Or(most, new(rpc.JobCap))
	r.addf("MaxTRESPJ=%s", listTres(quotaTres(&rpc.Quota{Cpus: most.Cpus, MemoryMb: most.MemoryMb, Nodes: most.Nodes, Gpus: most.Gpus, Other: most.Other})))
	r.addf("MaxTRESPN=%s", listTres(most.PerNode))
	r.addf("MaxTRESMinsPJ=%s", listTres(most.Minutes))
}

// tresAndUse lists every resource of the cluster, and any other that has a limit, as in cpu=8(2),mem=N(4096). The use is in
// units of so many.
func (a *assocState) tresAndUse(limits, use []*rpc.Tres, unit uint64, known bool) string {
	most, used, names := countsOf(limits), countsOf(use), slices.Clone(a.tres)
	for _, limit := range limits {
		if !slices.Contains(names, limit.GetName()) {
			names = append(names, limit.GetName())
		}
	}
	return strings.Join(view.Each(names, func(name string) string {
		count, limited := most[name]
		return name + "=" + limitAndUse(choose(limited, &count, nil), used[name]/unit, known)
	}), ",")
}

// limitAndUse writes a limit, or N for none, and then what is in use unless that is private.
func limitAndUse[N uint32 | uint64](limit *N, used uint64, known bool) string {
	text := "N"
	if limit != nil {
		text = fmt.Sprint(*limit)
	}
	return text + choose(known, fmt.Sprintf("(%d)", used), "")
}

// quotaTres returns a quota's limits on resources as one list.
func quotaTres(quota *rpc.Quota) (list []*rpc.Tres) {
	add := func(name string, limited bool, count uint64) {
		if limited {
			list = append(list, &rpc.Tres{Name: name, Count: count})
		}
	}
	add(rpc.TresCPU, quota.Cpus != nil, uint64(quota.GetCpus()))
	add(rpc.TresMemory, quota.MemoryMb != nil, quota.GetMemoryMb())
	add(rpc.TresNode, quota.Nodes != nil, uint64(quota.GetNodes()))
	add(rpc.TresGPU, quota.Gpus != nil, uint64(quota.GetGpus()))
	return append(list, quota.GetOther()...)
}

func countsOf(list []*rpc.Tres) map[string]uint64 {
	counts := make(map[string]uint64, len(list))
	for _, tres := range list {
		counts[tres.GetName()] = tres.GetCount()
	}
	return counts
}

func listTres(list []*rpc.Tres) string {
	return strings.Join(view.Each(list, func(tres *rpc.Tres) string { return fmt.Sprint(tres.GetName(), "=", tres.GetCount()) }), ",")
}

func wallMinutes(most *rpc.JobCap) string {
	return choose(most.GetWallTime() == nil, "", fmt.Sprintf("%.0f", most.GetWallTime().AsDuration().Minutes()))
}

func ratio(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}
