package sacctmgr

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// The cluster makes these checks too, and has the last word. But it stops at the first fault, and knows no lines.

func (l *loader) checkName(name string, pattern *regexp.Regexp) {
	if !pattern.MatchString(name) {
		l.fail(fmt.Errorf("%.80q is not a name: use up to 64 letters, digits, dots, dashes and underscores", name))
	}
}

func (l *loader) checkTexts(e entry) {
	for _, a := range e.assignments {
		if (a.is("Description", 3) || a.is("Organization", 1)) && (len(a.value) > limits.Label || strings.Contains(a.value, "\x00")) {
			l.fail(fmt.Errorf("%s may have up to %d bytes, and no NUL", a.key, limits.Label))
		}
	}
}

func (l *loader) checkLineage(account *rpc.Account) error {
	if account.GetName() == rootAccount {
		return fmt.Errorf("account %s stays at the top; its terms go on the Cluster line", rootAccount)
	}
	for depth, above := 1, account; above.GetName() != rootAccount; depth++ {
		parent := above.GetParent()
		switch above = l.accounts[parent]; {
		case above == nil:
			return fmt.Errorf("account %s would be below %.80q, which does not exist", account.GetName(), parent)
		case above == account:
			return fmt.Errorf("account %s would be below itself, in a cycle", account.GetName())
		case depth >= limits.AccountDepth:
			return fmt.Errorf("account %s would be more than %d deep", account.GetName(), limits.AccountDepth)
		}
	}
	return nil
}

func (l *loader) checkPreemption(qos *rpc.Qos) error {
	seen := map[string]bool{}
	for queue := slices.Clone(qos.GetPreempt()); len(queue) > 0; queue = queue[1:] {
		if name := queue[0]; !seen[name] {
			seen[name], queue = true, append(queue, l.qos[name].GetPreempt()...)
		}
	}
	if seen[qos.GetName()] {
		return fmt.Errorf("QOS %s would preempt itself, directly or through others", qos.GetName())
	}
	return nil
}

func (l *loader) checkOverlaps() {
	grants := l.pickGrants(request{})
	for i := 1; i < len(grants); i++ {
		first, second := grants[i-1], grants[i]
		if first.Account == second.Account && second.StartTime.AsTime().Before(first.EndTime.AsTime()) {
			l.line = max(l.grantLines[first], l.grantLines[second])
			l.fail(fmt.Errorf("in account %s, grant %s would begin before grant %s ends", first.Account, second.Name, first.Name))
		}
	}
}
