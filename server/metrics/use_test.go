package metrics

import (
	"fmt"
	"testing"

	"github.com/quorate/quorate/fsm/fsmtest"
	"github.com/quorate/quorate/rpc/peer"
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

func TestAJobCountsOnlyOnTheNodesThatItStillHolds(t *testing.T) {
	c := fsmtest.New(t, "controller_epilog: /after", "n1", "n2")
	id := c.Start(1, "", "n1", "n2")
	whole := heldBy(c.State, c.Job(id))
	c.End(id, "n1", peer.Ending_ENDING_EXITED)
	half := heldBy(c.State, c.Job(id))
	c.End(id, "n2", peer.Ending_ENDING_STOPPED)
	if none := heldBy(c.State, c.Job(id)); whole.cpus != 2 || half.cpus != 1 || half.jobs != 1 || none != (use{}) {
		t.Errorf("it holds %+v, then %+v, then %+v", whole, half, none)
	}
}
