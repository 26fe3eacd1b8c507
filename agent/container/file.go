package container

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"syscall"
)

// Format is how an image is stored.
type Format string

// Squashfs files are enroot's, and keep their variables and entry point in /etc. A directory may be of either kind.
const (
	Directory Format = "directory"
	Squashfs  Format = "squashfs"
	SIF       Format = "sif"
	Registry  Format = "registry"
)

// ErrNoImage is for a file of any other format. Apptainer would take that for a recipe, and run it.
var ErrNoImage = errors.New("it is not a squashfs file, a SIF file or a directory")

// FileID tells the format of an open image, and gives a file an id that changes with its content.
func FileID(file *os.File) (Format, string, error) {
	info, err := file.Stat()
	switch {
	case err != nil:
		return "", "", err
	case info.IsDir():
		return Directory, "", nil
	case !info.Mode().IsRegular():
		return "", "", ErrNoImage
	}
	stat := info.Sys().(*syscall.Stat_t)
	id := fmt.Sprintf("file %q %d %d %d %d", file.Name(), stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano())
	const (
		sifMagicAt     = 32 // after a #! line
		squashfsSizeAt = 40
	)
	header := make([]byte, 64)
	if info.Size() < int64(len(header)) {
		return "", "", ErrNoImage
	}
	_, err = file.ReadAt(header, 0)
	switch {
	case err != nil:
		return "", "", err
	case bytes.HasPrefix(header, []byte("hsqs")):
		if size := binary.LittleEndian.Uint64(header[squashfsSizeAt:]); size > uint64(info.Size()) {
			return "", "", fmt.Errorf("it is cut short, with %d of its %d bytes", info.Size(), size)
		}
		return Squashfs, id, nil
	case bytes.HasPrefix(header[sifMagicAt:], []byte("SIF_MAGIC")):
		return SIF, id, nil
	}
	return "", "", ErrNoImage
}
