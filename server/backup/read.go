package backup

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/quorate/quorate/fsm"
)

// MaxPart is the longest row that SQLite stores. It keeps a forged length from exhausting memory.
const MaxPart = 1_000_000_000

// File is a backup whose checksum holds.
type File struct {
	Manifest *fsm.Manifest

	file *os.File
	body *io.SectionReader // the gzip stream
}

// Open checks a file's format and checksum. Its errors do not repeat the path.
func Open(path string) (*File, error) {
	file, version, err := openHeading(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file}
	if err := f.check(version); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return f, nil
}

// Recognize fails unless a file begins as a backup does, of any format and whole or not.
func Recognize(path string) error {
	file, _, err := openHeading(path)
	if err != nil {
		return err
	}
	return file.Close()
}

func openHeading(path string) (file *os.File, version int, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, 0, errors.New("this is not a regular file")
	}
	file, err = os.Open(path)
	if err != nil {
		return nil, 0, errors.Unwrap(err)
	}
	if _, err := fmt.Fscanf(bufio.NewReader(io.NewSectionReader(file, 0, 64)), heading, &version); err != nil {
		return nil, 0, errors.Join(errors.New("this is not a Quorate backup"), file.Close())
	}
	return file, version, nil
}

func (f *File) check(version int) error {
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	if version > format {
		return fmt.Errorf("%w: its format is %d, and this binary knows up to %d", fsm.ErrTooNew, version, format)
	}
	start, end := int64(len(fmt.Sprintf(heading, version))), info.Size()-sha256.Size
	hash, stated := sha256.New(), make([]byte, sha256.Size)
	if end > start {
		_, copyErr := io.Copy(hash, io.NewSectionReader(f.file, 0, end))
		_, readErr := f.file.ReadAt(stated, end)
		if err := errors.Join(copyErr, readErr); err != nil {
			return err
		}
	}
	if !bytes.Equal(hash.Sum(nil), stated) {
		return errors.New("the backup is truncated or has been altered: its checksum does not match")
	}
	f.body = io.NewSectionReader(f.file, start, end-start)
	for part, err := range f.parts() {
		f.Manifest = part.GetManifest()
		if err != nil || f.Manifest != nil {
			return err
		}
	}
	return errors.New("the backup has no manifest")
}

// Close closes the file.
func (f *File) Close() error { return f.file.Close() }

// parts yields every part from the first. An error is the last thing yielded.
func (f *File) parts() iter.Seq2[*fsm.BackupPart, error] {
	return func(yield func(*fsm.BackupPart, error) bool) {
		unzipped, err := gzip.NewReader(io.NewSectionReader(f.body, 0, f.body.Size()))
		if err != nil {
			yield(nil, fmt.Errorf("the backup is malformed: %w", err))
			return
		}
		for part, err := range ReadParts(unzipped) {
			if err != nil {
				err = fmt.Errorf("the backup is malformed: %w", err)
			}
			if !yield(part, err) {
				return
			}
		}
	}
}

// ReadParts yields a sequence of length-delimited parts. An error is the last thing yielded.
func ReadParts(from io.Reader) iter.Seq2[*fsm.BackupPart, error] {
	return func(yield func(*fsm.BackupPart, error) bool) {
		for in := bufio.NewReader(from); ; {
			part := new(fsm.BackupPart)
			err := (protodelim.UnmarshalOptions{MaxSize: MaxPart}).UnmarshalFrom(in, part)
			if errors.Is(err, io.EOF) || !yield(part, err) || err != nil {
				return
			}
		}
	}
}

// Snapshot yields the snapshot of the state in pieces. An error is the last thing yielded.
func (f *File) Snapshot() iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for part, err := range f.parts() {
			if inHistory(part) || part.GetManifest() == nil && !yield(part.GetSnapshot(), err) {
				return
			}
		}
	}
}

// State reads the whole state.
func (f *File) State() (*fsm.State, error) {
	var pieces []io.Reader
	for piece, err := range f.Snapshot() {
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, bytes.NewReader(piece))
	}
	return fsm.Restore(io.MultiReader(pieces...))
}

func inHistory(part *fsm.BackupPart) bool {
	return part.GetArchive() != nil || part.GetShared() != nil || part.GetPeriod() != nil
}

// History yields the periods and the archives, each after the parts that it shares. An error is the last thing yielded.
func (f *File) History() iter.Seq2[*fsm.BackupPart, error] {
	return func(yield func(*fsm.BackupPart, error) bool) {
		for part, err := range f.parts() {
			if (err != nil || inHistory(part)) && !yield(part, err) {
				return
			}
		}
	}
}

// checkItem fails unless an item of the history can be read. It keeps the keys of the shared parts so far.
func checkItem(item *fsm.BackupPart, keys map[string]bool) error {
	if part := item.GetShared(); part != nil {
		keys[string(part.Key)] = true
		return part.Check()
	}
	if ended := item.GetPeriod(); ended != nil {
		if ended.Period.GetSubject() == nil || ended.Period.EndTime == nil {
			return errors.New("a period has no subject or no end")
		}
		return nil
	}
	return fsm.CheckArchive(item.GetArchive(), func(key []byte) bool { return keys[string(key)] })
}

// Check reads everything, and returns the state and the number of archives.
func (f *File) Check() (state *fsm.State, archives int, err error) {
	keys := map[string]bool{}
	for item, err := range f.History() {
		if err != nil {
			return nil, 0, err
		}
		if checkItem(item, keys) != nil {
			return nil, 0, errors.New("the backup is malformed: a record of its history cannot be read")
		}
		if item.GetArchive() != nil {
			archives++
		}
	}
	state, err = f.State()
	if err == nil && state.Config() == nil {
		err = errors.New("the backup is of a cluster that never began")
	}
	return state, archives, err
}
