package usage

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

const (
	// chargeLife is the number of half-lives after which idle usage is dropped.
	chargeLife = 24
	// orphanHalfLife is the half-life of usage in a tree that the configuration no longer has.
	orphanHalfLife = int64(7 * 24 * time.Hour)
)

// Table holds the charges. Its zero value is empty. Times are nanoseconds since 1970.
type Table struct {
	charges  table.Map[string, *Charge]
	expiries table.Set[expiry]
}

// Payer is whom an attempt is charged to.
type Payer struct{ Tree, Account, Group, Partition, QOS, User string }

// expiry is when an idle charge is dropped.
type expiry struct {
	at  int64
	key string
}

func (a expiry) Compare(b expiry) int {
	return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.key, b.key))
}

// HalfLife returns that of a tree.
func HalfLife(config *rpc.Config, tree string) int64 {
	for _, t := range config.GetFairshare() {
		if t.Name == tree {
			return int64(t.HalfLife.AsDuration())
		}
	}
	return orphanHalfLife
}

func (c *Charge) key() string {
	return strings.Join([]string{c.Tree, c.Account, c.Group, c.Partition, c.Qos, c.User}, "\x00")
}

func (c *Charge) usageAt(now, halfLife int64) uint64 {
	return saturatingAdd(scale(c.Usage, remaining(now-c.Time, halfLife)), accrued(c.Rate, now-c.Time, halfLife))
}

// advanced returns a copy of the charge that is up to date.
func (c *Charge) advanced(now, halfLife int64) *Charge {
	later := table.Edit(c)
	later.Usage, later.Time = c.usageAt(now, halfLife), max(now, c.Time)
	return later
}

// Len returns the number of charges.
func (t *Table) Len() int { return t.charges.Len() }

// All yields every charge.
func (t *Table) All() iter.Seq[*Charge] { return t.charges.Values() }

// Start charges a payer for an attempt from now on, at a rate in thousandths of a billing unit.
func (t *Table) Start(config *rpc.Config, payer Payer, rate uint64, now int64) {
	life := HalfLife(config, payer.Tree)
	charge := t.chargeOf(payer).advanced(now, life)
	charge.Rate += rate
	t.save(charge, life)
}

// Stop ends what Start began. It also takes back what the attempt has accrued since the time refundFrom.
func (t *Table) Stop(config *rpc.Config, payer Payer, rate uint64, refundFrom, now int64) {
	life := HalfLife(config, payer.Tree)
	charge := t.chargeOf(payer).advanced(now, life)
	charge.Rate -= rate
	charge.Usage -= min(charge.Usage, accrued(rate, charge.Time-refundFrom, life))
	t.save(charge, life)
}

// Refund takes back what is left by now of what a rate has accrued between two times.
func (t *Table) Refund(config *rpc.Config, payer Payer, rate uint64, start, end, now int64) {
	if end <= start {
		return
	}
	life := HalfLife(config, payer.Tree)
	charge := t.chargeOf(payer).advanced(now, life)
	charge.Usage -= min(charge.Usage, scale(accrued(rate, end-start, life), remaining(charge.Time-end, life)))
	t.save(charge, life)
}

// Reset sets the usage of some charges to zero. Their running jobs go on adding to it.
func (t *Table) Reset(config *rpc.Config, now int64, picks func(*Charge) bool) {
	for _, charge := range slices.Collect(t.All()) {
		switch life := HalfLife(config, charge.Tree); {
		case !picks(charge):
		case charge.Rate == 0:
			t.charges.Delete(charge.key())
			t.expiries.Delete(expiry{charge.Expires, charge.key()})
		default:
			charge = charge.advanced(now, life)
			charge.Usage = 0
			t.save(charge, life)
		}
	}
}

// AddPast charges a payer for an attempt that is over, with what would be left by now had it been charged while it ran.
func (t *Table) AddPast(config *rpc.Config, payer Payer, rate uint64, start, end, now int64) {
	life := HalfLife(config, payer.Tree)
	if (now-end)/life >= chargeLife {
		return
	}
	charge := t.chargeOf(payer).advanced(now, life)
	charge.Usage = saturatingAdd(charge.Usage, scale(accrued(rate, end-start, life), remaining(charge.Time-end, life)))
	t.save(charge, life)
}

func (t *Table) chargeOf(p Payer) *Charge {
	blank := &Charge{Tree: p.Tree, Account: p.Account, Group: p.Group, Partition: p.Partition, Qos: p.QOS, User: p.User}
	return cmp.Or(t.charges.Get(blank.key()), blank)
}

// Reconfigure prepares for a new configuration. Where that changes a tree's half-life, the usage up to now decays
// by the old one.
func (t *Table) Reconfigure(old, updated *rpc.Config, now int64) {
	for _, charge := range slices.Collect(t.All()) {
		before, after := HalfLife(old, charge.Tree), HalfLife(updated, charge.Tree)
		if before != after {
			t.save(charge.advanced(now, before), after)
		}
	}
}

func (t *Table) save(charge *Charge, halfLife int64) {
	charge.Expires = 0
	if charge.Rate == 0 {
		charge.Expires = charge.Time + chargeLife*min(halfLife, (math.MaxInt64-charge.Time)/chargeLife)
	}
	t.Store(charge)
}

// Store adds or replaces a charge as it is.
func (t *Table) Store(charge *Charge) {
	key := charge.key()
	old := t.charges.Set(key, charge)
	table.Reindex(&t.expiries, old, charge, func(c *Charge) (expiry, bool) { return expiry{c.Expires, key}, c.Expires != 0 })
}

// NextExpiry returns when Expire will next have something to do, if ever.
func (t *Table) NextExpiry() (int64, bool) {
	first, ok := t.expiries.First()
	return first.at, ok
}

// Expire drops at most so many of the charges that have decayed to nothing.
func (t *Table) Expire(now int64, most int) {
	for range most {
		first, ok := t.expiries.First()
		if !ok || first.at > now {
			return
		}
		t.charges.Delete(first.key)
		t.expiries.Delete(first)
	}
}
