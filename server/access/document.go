package access

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/rpc"
)

// namesAccount reports whether a document gives something to an account of this name: a partition, shares, or what a
// submit rule does.
func namesAccount(config *rpc.Config, name string) bool {
	inPartition := func(p *rpc.PartitionConfig) bool { return slices.Contains(p.AllowAccounts, name) }
	inTree := func(tree *rpc.FairshareConfig) bool {
		level := slices.Index(strings.Split(tree.Entity, "/"), "account")
		return level >= 0 && slices.ContainsFunc(tree.Shares, func(share *rpc.ShareConfig) bool {
			path := strings.Split(share.Path, "/")
			return level < len(path) && path[level] == name
		})
	}
	quotes := func(expression string) bool {
		return slices.ContainsFunc([]string{`"`, "'", "`"}, func(quote string) bool { return strings.Contains(expression, quote+name+quote) })
	}
	inRule := func(rule *rpc.SubmitRule) bool {
		found := quotes(rule.GetSet().GetAccount())
		testsAccount := func(expression string) bool { return strings.Contains(expression, "account") && quotes(expression) }
		rule.GetSet().ProtoReflect().Range(func(_ protoreflect.FieldDescriptor, value protoreflect.Value) bool {
			found = found || testsAccount(value.String())
			return !found
		})
		return found || testsAccount(rule.When)
	}
	return slices.ContainsFunc(config.GetPartitions(), inPartition) || slices.ContainsFunc(config.GetFairshare(), inTree) ||
		slices.ContainsFunc(config.GetSubmitRules(), inRule)
}
