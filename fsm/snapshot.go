package fsm

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"
)

const (
	snapshotBuffer = 256 << 10
	// maxRecord is far above any real record, and keeps a damaged length from exhausting memory.
	maxRecord = 256 << 20
)

// Snapshot writes the state. Equal states give equal bytes.
func (s *State) Snapshot(w io.Writer) error {
	out := bufio.NewWriterSize(w, snapshotBuffer)
	options := protodelim.MarshalOptions{MarshalOptions: proto.MarshalOptions{Deterministic: true}}
	var count uint64
	var err error
	write := func(item isRecord_Item) {
		if err == nil {
			_, err = options.MarshalTo(out, &Record{Item: item})
			count++
		}
	}

	s.eachRecord(write)
	write(&Record_Trailer{&Trailer{Records: count}})
	if err != nil {
		return fmt.Errorf("write snapshot: %w", err)
	}
	return out.Flush()
}

// eachRecord gives write every record but the trailer.
func (s *State) eachRecord(write func(isRecord_Item)) {
	write(&Record_Header{s.header})
	write(&Record_Accounts{s.catalog.All})
	for node := range s.Nodes() {
		write(&Record_Node{node})
	}
	for blob := range values(&s.blobs) { // before the jobs, which count their references
		write(&Record_Blob{blob.Blob})
	}
	for array := range values(&s.arrays) {
		write(&Record_Array{array})
	}
	for job := range values(&s.jobs) {
		write(&Record_Job{job})
	}
	for assignments := range values(&s.assignments) {
		for _, assignment := range assignments {
			write(&Record_Assignment{assignment})
		}
	}
	for reservation := range s.Reservations() {
		write(&Record_Reservation{reservation})
	}
	for key, answer := range s.answers.Scan {
		write(&Record_Answer{answer.record(key)})
	}
	for outcomes := range values(&s.userOutcomes) {
		write(&Record_UserOutcomes{outcomes})
	}
	for charge := range values(&s.charges) {
		write(&Record_Charge{charge})
	}
	for step := range s.steps.all() {
		write(&Record_Step{step})
	}
	for _, event := range s.Events(0) {
		write(&Record_Event{event})
	}
	for revocation := range values(&s.revocations) {
		write(&Record_Revocation{revocation})
	}
	for act := range values(&s.auditRecords) {
		write(&Record_AuditRecord{act})
	}
	for piece := range values(&s.staged) {
		write(&Record_Piece{piece})
	}
}

// Restore reads a snapshot. It returns the whole state or an error, never a part.
func Restore(r io.Reader) (_ *State, err error) {
	// The indexes take each record to be as Apply made it. One that is not must fail only this call,
	// which shares nothing with any other state.
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("a record of the snapshot is malformed: %v", fault)
		}
	}()
	in := recordReader{in: bufio.NewReaderSize(r, snapshotBuffer)}
	s := New()
	for count := uint64(0); ; count++ {
		record, err := in.next()
		switch trailer := record.GetTrailer(); {
		case errors.Is(err, io.EOF):
			err = io.ErrUnexpectedEOF
		case err != nil:
		case (count == 0) != (record.GetHeader() != nil):
			err = errors.New("the header is out of place")
		case trailer == nil:
			err = s.load(record)
		case trailer.Records != count:
			err = fmt.Errorf("the trailer counts %d records", trailer.Records)
		case s.countRecords() < count:
			err = errors.New("an earlier record is repeated")
		default:
			s.takeStandings(s.lastChargeTime())
			return s, nil
		}
		if err != nil {
			return nil, fmt.Errorf("read record %d of snapshot: %w", count, err)
		}
	}
}

// recordReader reads the records of a snapshot.
type recordReader struct {
	in      *bufio.Reader
	encoded []byte // the last record, whose memory the next one takes
}

func (r *recordReader) next() (*Record, error) {
	size, err := binary.ReadUvarint(r.in)
	if err != nil {
		return nil, err
	}
	if size > maxRecord {
		return nil, fmt.Errorf("it claims to have %d bytes", size)
	}
	r.encoded = slices.Grow(r.encoded[:0], int(size))[:size]
	if _, err := io.ReadFull(r.in, r.encoded); err != nil {
		return nil, err
	}
	record := new(Record)
	if err := proto.Unmarshal(r.encoded, record); err != nil {
		return nil, err
	}
	if err := checkVersion(record.GetHeader().GetClusterVersion()); err != nil {
		return nil, err
	}
	return record, checkKnown(record, r.encoded)
}

func (s *State) countRecords() (count uint64) {
	s.eachRecord(func(isRecord_Item) { count++ })
	return count
}

func (s *State) load(record *Record) error {
	switch item := record.Item.(type) {
	case *Record_Header:
		s.header = item.Header
	case *Record_Node:
		s.storeNode(item.Node)
	case *Record_Blob:
		s.storeBlob(item.Blob)
	case *Record_Array:
		s.arrays.Set(item.Array.Id, item.Array)
	case *Record_Job:
		if s.Blob(item.Job.Script) == nil || s.Blob(item.Job.Environment) == nil {
			return fmt.Errorf("job %d lacks its script or its environment", item.Job.Id)
		}
		s.shareParts(item.Job)
		s.storeJob(nil, item.Job)
	case *Record_Assignment:
		s.storeAssignment(item.Assignment)
	case *Record_Reservation:
		s.reservations.Set(item.Reservation.Name, item.Reservation)
	case *Record_Answer:
		s.storeAnswer(item.Answer)
	case *Record_UserOutcomes:
		s.userOutcomes.Set(item.UserOutcomes.Uid, item.UserOutcomes)
	case *Record_Accounts:
		s.catalog = newCatalog(item.Accounts)
	case *Record_Charge:
		s.storeCharge(item.Charge)
	case *Record_Event:
		s.keepEvent(item.Event)
	case *Record_Revocation:
		s.revocations.Set(item.Revocation.Uid, item.Revocation)
	case *Record_AuditRecord:
		s.auditRecords.Set(item.AuditRecord.Number, item.AuditRecord)
	case *Record_Piece:
		s.stage(item.Piece)
	case *Record_Step:
		s.steps.set(item.Step, true)
	default:
		return fmt.Errorf("unknown record: %w", ErrTooNew)
	}
	return nil
}
