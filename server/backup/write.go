package backup

import (
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"iter"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/quorate/quorate/fsm"
)

const (
	heading = "Quorate backup, format %d\n"
	format  = 1
	// PieceSize is how much of a backup goes into one message or one entry of the log.
	PieceSize = 512 << 10
)

// Write writes a backup of a state, and of its history, which is archives and the parts that they share.
func Write(out io.Writer, manifest *fsm.Manifest, state *fsm.State, history iter.Seq2[*fsm.BackupPart, error]) error {
	hash := sha256.New()
	buffered := bufio.NewWriterSize(io.MultiWriter(out, hash), PieceSize)
	fmt.Fprintf(buffered, heading, format)
	zipped, err := gzip.NewWriterLevel(buffered, gzip.BestSpeed)
	if err != nil {
		return err
	}
	parts := partWriter{zipped}
	if err := parts.put(&fsm.BackupPart{Item: &fsm.BackupPart_Manifest{Manifest: manifest}}); err != nil {
		return err
	}
	if err := state.Snapshot(parts); err != nil {
		return err
	}
	for item, err := range history {
		if err != nil {
			return err
		}
		if err := parts.put(item); err != nil {
			return err
		}
	}
	if err := zipped.Close(); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	_, err = out.Write(hash.Sum(nil))
	return err
}

// partWriter takes what is written to it as the next bytes of the snapshot.
type partWriter struct{ out io.Writer }

func (w partWriter) put(part *fsm.BackupPart) error {
	_, err := protodelim.MarshalTo(w.out, part)
	return err
}

func (w partWriter) Write(data []byte) (int, error) {
	return len(data), w.put(&fsm.BackupPart{Item: &fsm.BackupPart_Snapshot{Snapshot: data}})
}
