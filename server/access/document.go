package access

import (
	"regexp"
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
	inRule := func(rule *rpc.SubmitRule) bool { return setsAccount(rule, name) || testsAccount(rule, name) }
	return slices.ContainsFunc(config.GetPartitions(), inPartition) || slices.ContainsFunc(config.GetFairshare(), inTree) ||
		slices.ContainsFunc(config.GetSubmitRules(), inRule)
}

// quotedName matches a string of an expression that could be part of a name.
var quotedName = regexp.MustCompile("[\"'`]([\\w.-]+)[\"'`]")

func quotedIn(expression string) (texts []string) {
	for _, match := range quotedName.FindAllStringSubmatch(expression, -1) {
		texts = append(texts, match[1])
	}
	return texts
}

// setsAccount reports whether a rule has the name as the account that it sets, or joins other text to one end of it.
func setsAccount(rule *rpc.SubmitRule, name string) bool {
	expression := rule.GetSet().GetAccount()
	return slices.ContainsFunc(quotedIn(expression), func(text string) bool {
		return text == name || strings.Contains(expression, "+") && (strings.HasPrefix(name, text) || strings.HasSuffix(name, text))
	})
}

// testsAccount reports whether one of a rule's expressions has both the job's account and the name.
func testsAccount(rule *rpc.SubmitRule, name string) bool {
	expressions := []string{rule.When}
	rule.GetSet().ProtoReflect().Range(func(_ protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		expressions = append(expressions, value.String())
		return true
	})
	return slices.ContainsFunc(expressions, func(expression string) bool {
		return strings.Contains(expression, "account") && slices.Contains(quotedIn(expression), name)
	})
}
