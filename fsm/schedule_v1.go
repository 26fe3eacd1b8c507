package fsm

// voidPlansV1 follows an update of jobs. At cluster version 1, a decision does not say which shape it was made
// for, so any of them may be stale.
func (t *headerTable) voidPlansV1() {
	if t.AtVersion1() {
		t.voidPlans()
	}
}

// raiseVersionTo voids the plans of cluster version 1 as it leaves that version, since no later update will.
func (t *headerTable) raiseVersionTo(version uint32) {
	if version > t.ClusterVersion() {
		t.voidPlansV1()
		t.header.ClusterVersion = version
	}
}
