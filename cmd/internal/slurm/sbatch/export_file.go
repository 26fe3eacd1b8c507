package sbatch

import (
	"fmt"
	"io"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/rpc/limits"
)

// readExportFile returns the variables of the file that --export-file names, by its path or as an open descriptor.
func (s *command) readExportFile(name string) ([]string, error) {
	path := name
	if descriptor, err := strconv.ParseUint(name, 10, 31); err == nil {
		if descriptor < 3 {
			return nil, fmt.Errorf("descriptor %d is a standard stream; use one from 3 up, or a path", descriptor)
		}
		// The descriptors that this program opens for itself are all closed on exec, and none that it inherits is.
		flags, err := unix.FcntlInt(uintptr(descriptor), unix.F_GETFD, 0)
		if err != nil || flags&unix.FD_CLOEXEC != 0 {
			return nil, fmt.Errorf("descriptor %d is not open", descriptor)
		}
		path = fmt.Sprint("/dev/fd/", descriptor)
	}
	file, err := s.Files.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, limits.Environment+1))
	if err != nil {
		return nil, err
	}
	if len(text) > limits.Environment {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, limits.Environment>>20)
	}
	return request.ParseVariables(string(text))
}
