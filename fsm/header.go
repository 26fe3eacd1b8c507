package fsm

import "github.com/quorate/quorate/rpc"

// headerTable has the one Header: the configuration, the counters and whatever else exists only once.
type headerTable struct {
	header *Header
}

func (t *headerTable) len() int { return 1 }

func (t *headerTable) save(w *snapshotWriter) { w.write(t.header) }

func (t *headerTable) load(_ *State, encoded []byte) error {
	return decodeInto(encoded, func(header *Header) { t.header = header })
}

// Index returns the index of the last command applied.
func (t *headerTable) Index() uint64 { return t.header.Index }

// Epoch returns the cluster's epoch, which changes whenever the state may have gone back in time.
func (t *headerTable) Epoch() uint64 { return t.header.Epoch }

// Config returns the meaning of the cluster document.
func (t *headerTable) Config() *rpc.Config { return t.header.Config }

// Document returns the text of the cluster document and its revision.
func (t *headerTable) Document() (text string, revision uint64) {
	return t.header.Document, t.header.ConfigRevision
}

// AccountsRevision counts the changes that have been made to the accounts.
func (t *headerTable) AccountsRevision() uint64 { return t.header.AccountsRevision }

// NextJobID returns the id that the next job gets.
func (t *headerTable) NextJobID() uint64 { return t.header.NextJobId }

func (t *headerTable) newJobID() uint64 {
	t.header.NextJobId++
	return t.header.NextJobId - 1
}

// voidPlans makes every Schedule that was planned before this command stale. Nothing that an ordinary user
// can do may call it, since a loop of that would keep every job from starting.
func (t *headerTable) voidPlans() { t.header.PlanFloor = t.header.Index }
