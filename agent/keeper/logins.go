package keeper

import "time"

// endLogins kills the ssh sessions that have joined the attempt, and waits until they are gone. If that takes longer than
// unkillable_timeout, it notes that for the result and returns.
func (a *attempt) endLogins() {
	overdue, pause := time.Now().Add(a.plan.GetUnkillableTimeout().AsDuration()), time.Millisecond
	a.launcher.KillLogins()
	// Every process of the attempt has SIGKILL now, which is all that fencing asks. What is left to do may take long.
	a.keeper.fence.unguard(a)
	// One scan can miss a process whose parent dies during it.
	for empty := 0; empty < 2; empty++ {
		if a.launcher.KillLogins() {
			continue
		}
		if time.Now().After(overdue) {
			a.unkillable.Store(true)
			return
		}
		empty = -1
		time.Sleep(pause)
		pause = min(2*pause, clockCheck)
	}
}
