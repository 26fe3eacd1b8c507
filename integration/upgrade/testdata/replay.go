// Command replay is built within the source of the last release. It applies the log in each file that it is
// given, as simulation.LogAtVersion1 writes them, and stores the snapshot beside it.
package main

import (
	"bytes"
	"encoding/binary"
	"log"
	"os"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quorate/quorate/fsm"
)

func main() {
	for _, path := range os.Args[1:] {
		if err := replay(path); err != nil {
			log.Fatalf("%s: %v", path, err)
		}
	}
}

func replay(path string) error {
	entries, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	state := fsm.New()
	for len(entries) > 0 {
		index, indexSize := binary.Uvarint(entries)
		term, termSize := binary.Uvarint(entries[indexSize:])
		entry, size := protowire.ConsumeBytes(entries[indexSize+termSize:])
		entries = entries[indexSize+termSize+size:]
		cmd, err := fsm.Decode(entry)
		if err != nil {
			return err
		}
		state.Apply(index, term, cmd)
	}
	var snapshot bytes.Buffer
	if err := state.Snapshot(&snapshot); err != nil {
		return err
	}
	return os.WriteFile(path+".snapshot", snapshot.Bytes(), 0o600)
}
