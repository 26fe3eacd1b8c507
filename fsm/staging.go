package fsm

import (
	"time"

	"github.com/quorate/quorate/fsm/table"
)

// pieceLife is how long a restore may take to be staged.
const pieceLife = int64(time.Hour)

// stagingTable has the pieces of a backup that have come through the log, until the command that restores it.
type stagingTable struct {
	staged table.Map[int, *Piece] // in order
}

func (t *stagingTable) len() int { return t.staged.Len() }

func (t *stagingTable) save(w *snapshotWriter) { writeAll(w, t.staged.Values()) }

func (t *stagingTable) load(_ *State, encoded []byte) error { return decodeInto(encoded, t.stage) }

// StagedPieces returns how many pieces of a backup wait for the command that restores it.
func (t *stagingTable) StagedPieces() int { return t.staged.Len() }

// stage adds a piece, and drops those of any other restore.
func (t *stagingTable) stage(piece *Piece) {
	if t.staged.First().GetId() != piece.Id {
		t.staged.Clear()
	}
	t.staged.Set(t.staged.Len(), piece)
}

func (t *stagingTable) dropAbandonedPieces(now int64) {
	if first := t.staged.First(); first != nil && int64(first.Id) < now-pieceLife {
		t.staged.Clear()
	}
}
