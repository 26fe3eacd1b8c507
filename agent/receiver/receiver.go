package receiver

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/pierrec/lz4/v4"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/rpc/peer"
)

// Name is the first argument of a receiver.
const Name = "job-file"

// Intercept runs a receiver and exits, if this process was started as one.
func Intercept() {
	if os.Args[0] != Name {
		return
	}
	_ = os.WriteFile("/proc/self/comm", []byte(Name), 0) // The name is only for ps.
	err := receive(bufio.NewReader(os.Stdin))
	errno, known := errors.AsType[unix.Errno](err)
	if err != nil && !known {
		errno = unix.EPROTO
	}
	os.Exit(int(errno))
}

// receive writes the file that some requests describe.
func receive(requests *bufio.Reader) error {
	first := new(peer.SendFileRequest)
	if err := protodelim.UnmarshalFrom(requests, first); err != nil {
		return err
	}
	header := first.GetHeader()
	path := string(header.GetPath())
	if !filepath.IsAbs(path) {
		return unix.EINVAL
	}
	if err := checkName(path, header); err != nil || header.GetCheckOnly() {
		return err
	}
	dir, _ := filepath.Split(path)
	if header.GetMakeDirectory() {
		if err := makeDirectory(dir); err != nil {
			return err
		}
	}
	temporary := dir + ".sbcast-" + rand.Text()
	defer func() { _ = os.Remove(temporary) }() // It is gone if it has been renamed.
	if err := write(temporary, header, requests); err != nil {
		return err
	}
	if err := os.Chtimes(temporary, timeOf(header.GetAccessTime()), timeOf(header.GetModifyTime())); err != nil {
		return err
	}
	if header.GetReplace() {
		return unix.Rename(temporary, path)
	}
	return renameUnlessTaken(temporary, path)
}

// write makes a new file. If the file system allows, that has no name until it is whole, so that nothing is left if this process is
// killed, as it is when a file in memory is too large for the job.
func write(path string, header *peer.FileHeader, requests *bufio.Reader) error {
	dir, _ := filepath.Split(path)
	file, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	unnamed := err == nil
	if !unnamed {
		file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if err != nil {
		return err
	}
	err = errors.Join(copyBlocks(file, requests, header.GetSize()), file.Chmod(fs.FileMode(header.GetMode()).Perm()))
	if err == nil && unnamed {
		err = unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", file.Fd()), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
	}
	return errors.Join(err, file.Close())
}

// checkName refuses a name that the file could not have in the end. A device or a FIFO is never replaced.
func checkName(path string, header *peer.FileHeader) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case header.GetCheckOnly():
		return unix.EEXIST
	case info.IsDir():
		return unix.EISDIR
	case !info.Mode().IsRegular() && info.Mode().Type() != fs.ModeSymlink:
		return unix.ENOTSUP
	}
	return nil
}

// makeDirectory accepts one that exists only if it is the user's own, since a program's libraries are loaded from it.
func makeDirectory(dir string) error {
	if err := os.Mkdir(dir, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Lstat(filepath.Clean(dir), &stat); err != nil {
		return err
	}
	if int(stat.Uid) != os.Geteuid() {
		return unix.EPERM
	}
	return nil
}

// copyBlocks writes exactly so many bytes, or fails.
func copyBlocks(file io.Writer, requests *bufio.Reader, size uint64) error {
	expanded := make([]byte, peer.Chunk)
	for size > 0 {
		request := new(peer.SendFileRequest)
		if err := protodelim.UnmarshalFrom(requests, request); err != nil {
			return err
		}
		block := request.GetData()
		if request.GetCompressed() {
			n, err := lz4.UncompressBlock(block, expanded)
			if err != nil {
				return err
			}
			block = expanded[:n]
		}
		if uint64(len(block)) > size {
			return errors.New("the file is longer than its header says")
		}
		if _, err := file.Write(block); err != nil {
			return err
		}
		size -= uint64(len(block))
	}
	return nil
}

// timeOf returns the zero time for none, which Chtimes leaves as it is.
func timeOf(stamp *timestamppb.Timestamp) time.Time {
	if stamp == nil {
		return time.Time{}
	}
	return stamp.AsTime()
}

// renameUnlessTaken succeeds too if the user has an equal file of that name, as when nodes share the file system.
func renameUnlessTaken(from, to string) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) { // NFS has no such flag.
		err = unix.Link(from, to)
	}
	if errors.Is(err, unix.EEXIST) {
		if own := digest(from); own != nil && bytes.Equal(own, digest(to)) {
			return nil
		}
	}
	return err
}

// digest returns nil unless the path names a regular file of the user's that can be read.
func digest(path string) []byte {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	var stat unix.Stat_t
	if unix.Fstat(int(file.Fd()), &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || int(stat.Uid) != os.Geteuid() {
		return nil
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return nil
	}
	return hash.Sum(nil)
}
