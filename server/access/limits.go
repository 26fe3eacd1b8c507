package access

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
)

const priorityName, wallTimeName, groupPrefix = "Priority", "MaxWall", "Grp"

// limitNames has sacctmgr's name for each field of rpc.Terms of which less is stricter. The name of a list of resources
// is completed by that of each resource.
var limitNames = map[string]string{
	"priority": priorityName,

	"group.running_jobs":    "GrpJobs",
	"group.submitted_jobs":  "GrpSubmitJobs",
	"group.cpus":            "GrpTRES=cpu",
	"group.memory_mb":       "GrpTRES=mem",
	"group.gpus":            "GrpTRES=gres/gpu",
	"group.nodes":           "GrpTRES=node",
	"group.other":           "GrpTRES=",
	"group.running_minutes": "GrpTRESRunMins=",
	"group.minutes":         "GrpTRESMins=",

	"per_user.running_jobs":    "MaxJobs",
	"per_user.submitted_jobs":  "MaxSubmitJobs",
	"per_user.cpus":            "MaxTRESPerUser=cpu",
	"per_user.memory_mb":       "MaxTRESPerUser=mem",
	"per_user.gpus":            "MaxTRESPerUser=gres/gpu",
	"per_user.nodes":           "MaxTRESPerUser=node",
	"per_user.other":           "MaxTRESPerUser=",
	"per_user.running_minutes": "MaxTRESRunMinsPerUser=",
	"per_user.minutes":         "MaxTRESMinsPerUser=",

	"per_job.wall_time": wallTimeName,
	"per_job.cpus":      "MaxTRES=cpu",
	"per_job.memory_mb": "MaxTRES=mem",
	"per_job.gpus":      "MaxTRES=gres/gpu",
	"per_job.nodes":     "MaxTRES=node",
	"per_job.other":     "MaxTRES=",
	"per_job.per_node":  "MaxTRESPerNode=",
	"per_job.minutes":   "MaxTRESMins=",
}

// otherTerms are the fields that are no limits. checkShares checks the first two, and qosBeyond the others.
var otherTerms = []string{"shares", "shares_of_parent", "qos", "default_qos"}

// eachTerm visits the fields that are set in some terms and in their quotas, each with its path.
func eachTerm(m protoreflect.Message, prefix string, visit func(path string, value protoreflect.Value)) {
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		path := prefix + string(field.Name())
		if prefix == "" && field.Message() != nil && !field.IsList() && field.Message().ParentFile() == m.Descriptor().ParentFile() {
			eachTerm(value.Message(), path+".", visit)
		} else {
			visit(path, value)
		}
		return true
	})
}

// changedUnknownTerm returns the path of a field that differs between two terms and that this package does not know, or "".
func changedUnknownTerm(before, after *rpc.Terms) (changed string) {
	unknown := func(terms *rpc.Terms) map[string]protoreflect.Value {
		found := map[string]protoreflect.Value{}
		eachTerm(terms.ProtoReflect(), "", func(path string, value protoreflect.Value) {
			if limitNames[path] == "" && !slices.Contains(otherTerms, path) {
				found[path] = value
			}
		})
		return found
	}
	was, is := unknown(before), unknown(after)
	for _, path := range slices.Concat(slices.Sorted(maps.Keys(was)), slices.Sorted(maps.Keys(is))) {
		if !was[path].Equal(is[path]) {
			return path
		}
	}
	return ""
}

// limitSet is some limits, by name.
type limitSet map[string]uint64

// limitsIn returns the limits that some terms set themselves.
func limitsIn(terms *rpc.Terms) limitSet {
	set := limitSet{}
	eachTerm(terms.ProtoReflect(), "", func(path string, value protoreflect.Value) {
		name := limitNames[path]
		if name == "" {
			return
		}
		switch v := value.Interface().(type) {
		case protoreflect.List:
			for i := range v.Len() {
				// Should a resource come twice, the looser limit is the one to check.
				tres := v.Get(i).Message().Interface().(*rpc.Tres)
				set[name+tres.Name] = max(set[name+tres.Name], tres.Count)
			}
		case protoreflect.Message:
			set[name] = uint64(v.Interface().(*durationpb.Duration).AsDuration())
		default:
			set[name] = max(set[name], value.Uint())
		}
	})
	return set
}

// limitsUse reports whether there is any limit besides the priority.
func (s limitSet) limitsUse() bool {
	_, hasPriority := s[priorityName]
	return len(s) > 1 || len(s) == 1 && !hasPriority
}

func isGroupLimit(name string) bool { return strings.HasPrefix(name, groupPrefix) }

// holding is what holds for an account or association.
type holding struct {
	// limits are its own, and those that it inherits. It inherits no group limit, since that holds for it anyway.
	limits     limitSet
	qos        []string
	defaultQos string
}

// holdingOf returns what holds for something that has these terms, and is directly below an account.
func holdingOf(catalog *accounts.Catalog, terms *rpc.Terms, below string) holding {
	h := holding{limitsIn(terms), terms.GetQos(), terms.GetDefaultQos()}
	for name := range catalog.Lineage(below) {
		above := catalog.Account(name).GetTerms()
		for limit, value := range limitsIn(above) {
			if _, set := h.limits[limit]; !set && !isGroupLimit(limit) {
				h.limits[limit] = value
			}
		}
		if len(h.qos) == 0 {
			h.qos = above.GetQos()
		}
	}
	if len(h.qos) == 0 {
		h.qos = []string{accounts.NormalQos}
	}
	if _, set := h.limits[priorityName]; !set {
		h.limits[priorityName] = 0 // Unlike a limit, it is least when it is unset.
	}
	return h
}

// ceilingOf returns what holds for an account, with the tightest of the group limits on it and above it.
func ceilingOf(catalog *accounts.Catalog, account string) holding {
	h := holdingOf(catalog, nil, account)
	for name := range catalog.Lineage(account) {
		for limit, value := range limitsIn(catalog.Account(name).GetTerms()) {
			if least, set := h.limits[limit]; isGroupLimit(limit) && (!set || value < least) {
				h.limits[limit] = value
			}
		}
	}
	return h
}

// raisedPast returns the first limit that is now looser than in a ceiling, and looser than it was, or "". A group
// limit that is gone counts only if the ceiling's own goes with it.
func (h holding) raisedPast(ceiling, before holding, replacesCeiling bool) string {
	for _, name := range slices.Sorted(maps.Keys(ceiling.limits)) {
		value, set := h.limits[name]
		old, wasSet := before.limits[name]
		switch {
		case !set && isGroupLimit(name) && !replacesCeiling:
		case !set && wasSet, set && value > ceiling.limits[name] && (!wasSet || value > old):
			return name
		}
	}
	return ""
}

// qosBeyond returns a quality of service that is newly allowed or the default, and that a ceiling lacks, or "".
func (h holding) qosBeyond(ceiling, before holding) string {
	named := h.qos
	if h.defaultQos != "" && h.defaultQos != before.defaultQos {
		named = append(slices.Clip(named), h.defaultQos)
	}
	for _, name := range named {
		if !slices.Contains(ceiling.qos, name) && !slices.Contains(before.qos, name) {
			return name
		}
	}
	return ""
}

// describe writes one of the limits as sacctmgr takes it.
func (s limitSet) describe(name string) string {
	value, set := s[name]
	switch {
	case !set:
		return "no limit " + name
	case name == wallTimeName:
		return name + "=" + units.FormatDuration(time.Duration(value))
	case strings.HasSuffix(name, "=mem"):
		return name + "=" + units.FormatMiB(value)
	default:
		return name + "=" + strconv.FormatUint(value, 10)
	}
}
