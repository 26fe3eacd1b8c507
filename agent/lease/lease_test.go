package lease

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/wire"
)

func TestLeaseRules(t *testing.T) {
	nonce := func(made time.Duration) []byte { return fmt.Appendf(nil, "%08d", made) }
	leader := func(made, length time.Duration) *wire.Grant {
		return &wire.Grant{Nonces: nonce(made), Epoch: 1, Length: durationpb.New(length), Fences: true}
	}
	witnesses := func(made time.Duration, epoch uint64) *wire.Grant {
		return &wire.Grant{Nonces: nonce(made), Epoch: epoch, Witnessed: true}
	}
	// Each case starts from a lease of epoch 1 that runs from 20 to 80.
	for name, c := range map[string]struct {
		grant       *wire.Grant
		now, expiry time.Duration
	}{
		"a late answer buys no time":        {leader(30, 60), 75, 90},
		"a shorter lease counts":            {leader(30, 5), 31, 35},
		"unless it has run out":             {leader(30, 5), 40, 80},
		"or is about to":                    {leader(30, 10), 39, 80},
		"an older answer does not":          {leader(10, 600), 31, 80},
		"nor does an unknown nonce":         {leader(31, 60), 32, 80},
		"the leader revives a lease":        {leader(70, 60), 100, 130},
		"witnesses extend by the length":    {witnesses(70, 1), 79, 130},
		"witnesses do not revive":           {witnesses(70, 1), 80, 80},
		"witnesses are bound to the epoch":  {witnesses(70, 2), 71, 80},
		"its own nonce among other keepers": {&wire.Grant{Nonces: append(nonce(99), nonce(30)...), Epoch: 1, Length: durationpb.New(60)}, 31, 90},
	} {
		var l Lease
		for _, made := range []time.Duration{10, 20, 30, 70} {
			l.Request(nonce(made), made)
		}
		l.Renew(leader(20, 60), 21)
		l.Renew(c.grant, c.now)
		if l.Expiry() != c.expiry {
			t.Errorf("%s: it runs out at %d, want %d", name, l.Expiry(), c.expiry)
		}
	}

	var l Lease
	l.Request(nonce(10), 10)
	l.Renew(leader(10, 5), 20)
	if l.fences {
		t.Error("a grant that came too late began the fencing")
	}
}
