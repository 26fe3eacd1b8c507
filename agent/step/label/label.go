package label

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"strconv"
	"syscall"
)

// Name is the first argument after the binary's path.
const Name = "job-labeller"

const (
	binary = "/proc/self/exe"
	// longestLine is how much of an unfinished line is held back.
	longestLine = 64 << 10
)

// Command returns the command that labels its standard input with a rank. If it cannot write, its exit status is the error's number.
func Command(rank uint32) []string {
	return []string{binary, Name, strconv.FormatUint(uint64(rank), 10)}
}

// Intercept does not return in a process that was started with Command.
func Intercept() {
	if len(os.Args) != 3 || os.Args[0] != binary || os.Args[1] != Name {
		return
	}
	_ = os.WriteFile("/proc/self/comm", []byte(Name), 0) // The name is only for ps.
	errno, _ := errors.AsType[syscall.Errno](copyLabelled(os.Stdout, os.Stdin, os.Args[2]+": "))
	os.Exit(int(errno))
}

// copyLabelled writes whole lines, so that those of tasks which share a file do not mix. It ends the last line.
func copyLabelled(to io.Writer, from io.Reader, label string) error {
	lines := bufio.NewReaderSize(from, longestLine)
	var batch []byte
	for midLine := false; ; {
		piece, err := lines.ReadSlice('\n')
		ended := err != nil && !errors.Is(err, bufio.ErrBufferFull)
		if len(piece) > 0 {
			if !midLine {
				batch = append(batch, label...)
			}
			batch, midLine = append(batch, piece...), err != nil
		}
		if ended && midLine {
			batch = append(batch, '\n')
		}
		if waiting, _ := lines.Peek(lines.Buffered()); bytes.IndexByte(waiting, '\n') >= 0 {
			continue
		}
		if _, err := to.Write(batch); err != nil || ended {
			return err
		}
		batch = batch[:0]
	}
}
