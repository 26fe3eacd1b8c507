package fsm

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A snapshot is a sequence of Records, each after its length. The header comes first, then each table's records in
// the order of the registry, and last a trailer that counts them.

const (
	snapshotBuffer = 256 << 10
	// maxRecord is far above any real record, and keeps a damaged length from exhausting memory.
	maxRecord = 256 << 20
)

func recordField(name protoreflect.Name) protowire.Number {
	return new(Record).ProtoReflect().Descriptor().Fields().ByName(name).Number()
}

// Snapshot writes the state. Equal states give equal bytes.
func (s *State) Snapshot(to io.Writer) error {
	w := &snapshotWriter{out: bufio.NewWriterSize(to, snapshotBuffer), packer: s.NewPacker()}
	for _, registered := range s.tables() {
		w.field = recordField(registered.field)
		registered.table.save(w)
	}
	w.field = recordField("trailer")
	w.write(&Trailer{Records: w.count})
	if w.err == nil {
		w.err = w.out.Flush()
	}
	if w.err != nil {
		return fmt.Errorf("write snapshot: %w", w.err)
	}
	return nil
}

// snapshotWriter writes records. After its first error it writes nothing more.
type snapshotWriter struct {
	out   *bufio.Writer
	field protowire.Number // of Record, for the table that is being saved
	count uint64
	err   error

	packer          *Packer
	message, record []byte // reused
}

func (w *snapshotWriter) write(message proto.Message) {
	if w.err != nil {
		return
	}
	w.message, w.err = proto.MarshalOptions{Deterministic: true}.MarshalAppend(w.message[:0], message)
	w.writeEncoded(w.message)
}

func (w *snapshotWriter) writeEncoded(message []byte) {
	if w.err != nil {
		return
	}
	size := protowire.SizeTag(w.field) + protowire.SizeBytes(len(message))
	w.record = appendField(protowire.AppendVarint(w.record[:0], uint64(size)), w.field, message)
	_, w.err = w.out.Write(w.record)
	w.count++
}

func writeAll[M proto.Message](w *snapshotWriter, messages iter.Seq[M]) {
	for message := range messages {
		w.write(message)
	}
}

// decodeInto decodes one record of a table, and passes it to the function that stores it.
func decodeInto[M any, P interface {
	*M
	proto.Message
}](encoded []byte, store func(P),
) error {
	record := P(new(M))
	if err := proto.Unmarshal(encoded, record); err != nil {
		return err
	}
	store(record)
	return nil
}

// Restore reads a snapshot. It returns the whole state or an error, never a part.
func Restore(from io.Reader) (*State, error) { return RestoreBeside(new(State), from) }

// RestoreBeside is Restore, with a result that shares its scripts and environments with another state that has them.
func RestoreBeside(old *State, from io.Reader) (_ *State, err error) {
	// The indexes assume that each record is as Apply made it, and may panic at one that is not. This call changes
	// nothing of any other state, so it can report that as an error.
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("a record of the snapshot is malformed: %v", fault)
		}
	}()
	r := &snapshotReader{in: bufio.NewReaderSize(from, snapshotBuffer), state: New(), tables: map[protowire.Number]storedTable{}}
	for _, registered := range r.state.tables() {
		r.tables[recordField(registered.field)] = registered.table
	}
	r.state.unpacker, r.state.known = new(Unpacker), &old.blobTable
	for ; !r.done; r.count++ {
		if err := r.loadNext(); err != nil {
			return nil, fmt.Errorf("read record %d of snapshot: %w", r.count, err)
		}
	}
	r.state.unpacker, r.state.known = nil, nil
	r.state.sampleUsage(r.state.charges.LastChange())
	return r.state, nil
}

// snapshotReader loads records into a new state.
type snapshotReader struct {
	in     *bufio.Reader
	state  *State
	tables map[protowire.Number]storedTable // by the field of Record
	count  uint64
	done   bool
	record []byte // reused
}

func (r *snapshotReader) loadNext() error {
	if err := r.read(); err != nil {
		return err
	}
	item, rest := cutField(r.record)
	target := r.tables[item.number]
	isHeader := target == &r.state.headerTable
	if isHeader {
		// The header is read before its fields are checked, since its version is the better explanation of an unknown one.
		if err := target.load(r.state, item.content); err != nil {
			return err
		}
		if err := checkVersion(r.state.ClusterVersion()); err != nil {
			return err
		}
	}
	if item.number == 0 || checkWire(item.content) != nil {
		return errors.New("it is malformed")
	}
	if err := checkKnown((*Record)(nil), r.record); err != nil {
		return err
	}
	switch {
	case len(rest) > 0:
		return errors.New("it holds more than one item")
	case isHeader != (r.count == 0):
		return errors.New("the header is out of place")
	case isHeader:
		return nil
	case target == nil:
		return r.checkTrailer(item.content)
	default:
		return target.load(r.state, item.content)
	}
}

func (r *snapshotReader) read() error {
	size, err := binary.ReadUvarint(r.in)
	if size > maxRecord {
		return fmt.Errorf("it claims to have %d bytes", size)
	}
	if err == nil {
		r.record = slices.Grow(r.record[:0], int(size))[:size]
		_, err = io.ReadFull(r.in, r.record)
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF // Only the trailer ends a snapshot.
	}
	return err
}

func (r *snapshotReader) checkTrailer(encoded []byte) error {
	trailer := new(Trailer)
	if err := proto.Unmarshal(encoded, trailer); err != nil {
		return err
	}
	if trailer.Records != r.count {
		return fmt.Errorf("the trailer counts %d records", trailer.Records)
	}
	kept := 0
	for _, registered := range r.state.tables() {
		kept += registered.table.len()
	}
	if uint64(kept) < r.count {
		return errors.New("an earlier record is repeated")
	}
	r.done = true
	return nil
}
