package usage

import (
	"iter"
	"time"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// A sample is taken anew once it is this old for each charge and association, but at least once a minute. Ranking
// one of those takes about a microsecond, so ranking costs the scheduler next to nothing at any size.
const (
	sampleAgeEach = int64(5 * time.Millisecond)
	// MaxSampleAge is the age at which any sample is stale.
	MaxSampleAge = int64(time.Minute)
)

// Sample is all that fairshare ranks by, at one time.
type Sample struct {
	Time     int64
	Config   *rpc.Config
	Accounts *accounts.Catalog

	charges table.Map[string, *Charge]
}

// At returns a sample that is good until the table next changes. The time must not be before its last change.
func (t *Table) At(now int64, config *rpc.Config, catalog *accounts.Catalog) *Sample {
	return &Sample{Time: now, Config: config, Accounts: catalog, charges: t.charges}
}

// Freeze is At for a sample that stays good, however the table changes.
func (t *Table) Freeze(now int64, config *rpc.Config, catalog *accounts.Catalog) *Sample {
	sample := t.At(now, config, catalog)
	*t = *table.Fork(t)
	return sample
}

// Stale reports whether a sample of this table should be taken anew.
func (t *Table) Stale(sample *Sample, now int64, config *rpc.Config, catalog *accounts.Catalog) bool {
	entities := int64(t.Len() + len(catalog.All.Associations))
	age := now - sample.Time
	return age < 0 || age >= min(entities*sampleAgeEach, MaxSampleAge) || sample.Config != config
}

// LastChange returns the latest time to which any charge was brought up to date.
func (t *Table) LastChange() (last int64) {
	for charge := range t.All() {
		last = max(last, charge.Time)
	}
	return last
}

// Usage yields each charge in a tree with its usage, in milliseconds times billing.
func (s *Sample) Usage(tree string) iter.Seq2[*Charge, uint64] {
	life := HalfLife(s.Config, tree)
	return func(yield func(*Charge, uint64) bool) {
		for _, charge := range s.charges.From(tree + "\x00") {
			if charge.Tree != tree || !yield(charge, charge.usageAt(s.Time, life)) {
				return
			}
		}
	}
}
