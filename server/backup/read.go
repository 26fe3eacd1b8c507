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

// maxPart is far above any real part, and keeps a forged length from exhausting memory.
const maxPart = 256 << 20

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
		for in := bufio.NewReader(unzipped); err == nil; {
			part := new(fsm.BackupPart)
			err = (protodelim.UnmarshalOptions{MaxSize: maxPart}).UnmarshalFrom(in, part)
			if err == nil && !yield(part, nil) {
				return
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, fmt.Errorf("the backup is malformed: %w", err))
		}
	}
}

// Snapshot yields the snapshot of the state in pieces. An error is the last thing yielded.
func (f *File) Snapshot() iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for part, err := range f.parts() {
			if part.GetArchive() != nil || part.GetManifest() == nil && !yield(part.GetSnapshot(), err) {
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

// Archives yields the history. An error is the last thing yielded.
func (f *File) Archives() iter.Seq2[*fsm.Archive, error] {
	return func(yield func(*fsm.Archive, error) bool) {
		for part, err := range f.parts() {
			if err != nil {
				yield(nil, err)
				return
			}
			if part.GetArchive() == nil {
				continue
			}
			archive, err := fsm.DecodeArchive(part.GetArchive())
			if err != nil {
				err = errors.New("the backup is malformed: a job of its history cannot be read")
			}
			if !yield(archive, err) || err != nil {
				return
			}
		}
	}
}

// Check reads everything, and returns the state and the number of archives.
func (f *File) Check() (state *fsm.State, archives int, err error) {
	for _, err := range f.Archives() {
		if err != nil {
			return nil, 0, err
		}
		archives++
	}
	state, err = f.State()
	if err == nil && state.Config() == nil {
		err = errors.New("the backup is of a cluster that never began")
	}
	return state, archives, err
}
