package metrics

import (
	"fmt"
	"testing"
)

func TestAccountsHaveABoundedNumberOfSeries(t *testing.T) {
	byAccount := map[string]use{"made up": {jobs: 1, billingThousandths: 1 << 30}}
	for i := range mostAccounts + 5 {
		byAccount[fmt.Sprint("a", i)] = use{jobs: 1, billingThousandths: uint64(i)}
	}
	got := labelAccounts(byAccount, func(name string) bool { return name != "made up" })
	if len(got) != mostAccounts+1 || got[otherAccounts].jobs != 6 || got["a4"].jobs != 0 || got["a5"].jobs != 1 {
		t.Errorf("%d series, of which the rest has %+v", len(got), got[otherAccounts])
	}
}
