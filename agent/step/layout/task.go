package layout

import "github.com/quorate/quorate/rpc/peer"

// Task is one task's position in a layout. The zero value stands for a job's script.
type Task struct {
	Layout    *peer.Layout
	NodeIndex int // among the layout's nodes
	Local     int // among that node's tasks
}

// Placement returns the step's part of the task's node.
func (t Task) Placement() *peer.Placement { return t.Layout.GetNodes()[t.NodeIndex] }

// Rank returns the task's number in its step. A script's is 0.
func (t Task) Rank() uint32 {
	if t.Layout == nil {
		return 0
	}
	return t.Placement().GetRanks()[t.Local]
}
