package fsm

// Size returns how many records of nodes and of jobs the state holds, finished jobs included. The waiting
// tasks of an array share one.
func (s *State) Size() (nodes, jobs int) { return s.nodes.Len(), s.jobs.Len() }

// StagedPieces returns how many pieces of a backup wait for the command that restores it.
func (s *State) StagedPieces() int { return s.staged.Len() }
