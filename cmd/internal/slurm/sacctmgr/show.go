package sacctmgr

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

const (
	associationFormat = "Cluster,Account,User,Partition,Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,GrpTRESMins,MaxJobs,MaxTRES," +
		"MaxTRESPerNode,MaxSubmit,MaxWall,MaxTRESMins,QOS,DefaultQOS,GrpTRESRunMins"
	accountExtra  = ",Cluster,ParentName,User,Share,Priority,GrpJobs,GrpNodes,GrpCPUs,GrpMem,GrpSubmit,GrpWall,GrpCPUMins," + limitsFormat
	userExtra     = ",Cluster,Account,Partition,Share,Priority," + limitsFormat
	limitsFormat  = "MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS"
	clusterFormat = "Cluster,Share,GrpJobs,GrpTRES,GrpSubmit,MaxJobs,MaxTRES,MaxSubmit,MaxWall,QOS,DefaultQOS"
	qosFormat     = "Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags,UsageThres,UsageFactor,GrpTRES,GrpTRESMins," +
		"GrpTRESRunMins,GrpJobs,GrpSubmit,GrpWall,MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall,MaxTRESPU,MaxJobsPU,MaxSubmitPU," +
		"MaxTRESPA,MaxJobsPA,MaxSubmitPA,MinTRES"
)

func (s *command) show(ctx context.Context, args []string) error {
	r, err := s.parseRequest("show", args)
	if err != nil {
		return err
	}
	d, err := s.fetch(ctx)
	if err != nil {
		return err
	}
	if s.json.Wanted() && r.entity != grantEntity {
		return s.json.Print(ctx, func(e *slurmjson.Encoder) (slurmjson.Response, error) { return d.respond(ctx, e, r) })
	}
	switch r.entity {
	case qosEntity:
		return printRows(s, r.entity, qosFields(), cmp.Or(r.format, qosFormat), d.pickQos(r))
	case tresEntity:
		return s.showTres(ctx, d, cmp.Or(r.format, "all"))
	case grantEntity:
		return printRows(s, r.entity, grantFields(d.now), cmp.Or(r.format, grantFormat), d.pickGrants(r))
	}
	lines, format := d.listing(r)
	if r.withCoordinators {
		format += ",Coordinators"
	}
	return printRows(s, r.entity, associationFields(&listing{d, d.defaults(), r.tree, r.entity == userEntity}), cmp.Or(r.format, format), lines)
}

// listing returns the lines of accounts, users, associations or the cluster, and their usual fields.
func (d *draft) listing(r request) ([]line, string) {
	lines := d.pick(r)
	if r.withoutInherited {
		for i := range lines {
			lines[i].above = make([]*rpc.Terms, len(lines[i].above)) // its length is still the depth in the tree
		}
	}
	switch r.entity {
	case clusterEntity:
		return d.lines()[:1], clusterFormat
	case accountEntity:
		slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.account.GetName(), b.account.GetName()) })
		if r.withAssociations {
			return lines, "Account,Descr,Org" + accountExtra
		}
		return slices.CompactFunc(lines, func(a, b line) bool { return a.account == b.account }), "Account,Descr,Org"
	case userEntity:
		lines = slices.DeleteFunc(lines, func(l line) bool { return l.association == nil })
		lines = append(lines, d.unassociated(r)...)
		slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.association.GetUser(), b.association.GetUser()) })
		if r.withAssociations {
			return lines, "User,DefaultAccount,Admin" + userExtra
		}
		return slices.CompactFunc(lines, func(a, b line) bool { return a.association.GetUser() == b.association.GetUser() }), "User,DefaultAccount,Admin"
	}
	if r.withoutLimits {
		return lines, "Cluster,Account,User,Partition"
	}
	return lines, associationFormat
}

// printRows prints a table. In JSON, which it prints only for what Slurm's schema lacks, it gives every field that has a value.
func printRows[R any](s *command, key string, fields table.Set[R], format string, rows []R) error {
	if s.json.Wanted() {
		return console.JSON(s.Console, key, view.Each(rows, func(row R) map[string]string {
			values := map[string]string{}
			for _, field := range fields.Fields {
				if value := strings.TrimSpace(field.Get(row)); value != "" {
					values[snakeCase(field.Name)] = value
				}
			}
			return values
		}))
	}
	layout, err := fields.Ruled(strings.TrimSuffix(format, ","))
	if err != nil {
		return err
	}
	return layout.Print(s.Out, s.Rules, rows)
}

// snakeCase turns MaxTRESPerJob into max_tres_per_job.
func snakeCase(name string) string {
	var key []byte
	for _, c := range []byte(strings.NewReplacer("TRES", "Tres", "QOS", "Qos", "CPU", "Cpu", "ID", "Id").Replace(name)) {
		if c < 'a' && len(key) > 0 {
			key = append(key, '_')
		}
		key = append(key, c)
	}
	return strings.ToLower(string(key))
}

// listing holds what a line's fields need besides the line itself.
type listing struct {
	*draft
	defaults map[string]string
	tree     bool
	ofUsers  bool
}

func associationFields(of *listing) table.Set[line] {
	column, accountWidth := table.Column[line], 10
	if of != nil && of.tree {
		accountWidth = -20
	}
	fields := []table.Field[line]{
		column("Cluster", 10, func(line) string { return of.config.GetName() }),
		column("Account/Acct", accountWidth, func(l line) string {
			if of.tree {
				return strings.Repeat(" ", len(l.above)) + l.account.GetName()
			}
			return l.account.GetName()
		}),
		column("User", 10, func(l line) string { return l.association.GetUser() }),
		column("Partition", 10, func(l line) string { return l.association.GetPartition() }),
		column("ParentName", 10, func(l line) string {
			if l.association != nil {
				return ""
			}
			return l.account.GetParent()
		}),
		column("Description=Descr", 20, func(l line) string { return l.account.GetDescription() }),
		column("Organization=Org", 20, func(l line) string { return l.account.GetOrganization() }),
		column("DefaultAccount=Def Acct", 10, func(l line) string { return of.defaults[l.association.GetUser()] }),
	}
	fields = append(fields, rightsFields(of)...)
	for _, s := range termsSettings() {
		get := func(l line) string { return l.inherited(s.get) }
		name := s.names()[0]
		switch {
		case name == "QOS":
			get = line.allowedQos
		case strings.HasPrefix(name, "MaxTRES"):
			get = func(l line) string { return s.get(l.inheritedCap()) }
		case name == "Fairshare" || strings.HasPrefix(name, "Grp"):
			get = func(l line) string { return s.get(l.terms()) }
		}
		fields = append(fields, column(s.spec, s.width, get))
	}
	return table.Set[line]{Fields: append(fields, table.Blanks[line](absentFromTerms)...)}
}

// inherited returns the line's own value of a setting, or else that of the nearest account above.
func (l line) inherited(get func(*rpc.Terms) string) string {
	value := get(l.terms())
	for _, terms := range l.above {
		value = cmp.Or(value, get(terms))
	}
	return value
}

// inheritedCap returns terms with the limits on each job's resources, which are inherited one by one.
func (l line) inheritedCap() *rpc.Terms {
	sum := new(rpc.JobCap)
	for _, terms := range append([]*rpc.Terms{l.terms()}, l.above...) {
		sum.Inherit(terms.GetPerJob())
	}
	return &rpc.Terms{PerJob: sum}
}

func (l line) allowedQos() string {
	return cmp.Or(l.inherited(func(t *rpc.Terms) string { return strings.Join(t.GetQos(), ",") }), normalQos)
}

func qosFields() table.Set[*rpc.Qos] {
	fields := []table.Field[*rpc.Qos]{table.Column("Name/QOS", 10, (*rpc.Qos).GetName)}
	for _, s := range qosSettings() {
		fields = append(fields, table.Column(s.spec, s.width, s.get))
	}
	return table.Set[*rpc.Qos]{Fields: append(fields, table.Blanks[*rpc.Qos](absentFromQos)...)}
}
