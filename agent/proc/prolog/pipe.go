package prolog

import (
	"io"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"
)

// outputWait is how long a prolog's output may go on once it has exited. A daemon that it has started may never close it.
const outputWait = 200 * time.Millisecond

// runInto runs a command, and passes on all that it has written by its exit. Cmd.WaitDelay would drop what a slow writer has yet to take.
func runInto(command *exec.Cmd, stdout, stderr io.Writer) error {
	output, outputEnded, err := pipeTo(stdout)
	if err != nil {
		return err
	}
	defer outputEnded()
	complaints, complaintsEnded, err := pipeTo(stderr)
	if err != nil {
		return err
	}
	defer complaintsEnded()
	command.Stdout, command.Stderr = output, complaints
	return command.Run()
}

// pipeTo returns a pipe whose contents go to a writer. The caller calls ended once the program has exited.
func pipeTo(to io.Writer) (writer *os.File, ended func(), err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	copied := make(chan struct{})
	go func() {
		_, _ = io.Copy(to, reader) // It fails only at the deadline.
		close(copied)
	}()
	return writer, func() {
		defer reader.Close()
		_ = writer.Close()
		_ = reader.SetReadDeadline(time.Now().Add(outputWait))
		<-copied
		_ = reader.SetReadDeadline(time.Time{})
		unread, _ := unix.IoctlGetInt(int(reader.Fd()), unix.TIOCINQ) // None of these calls fails on an open pipe.
		_, _ = io.CopyN(to, reader, int64(unread))
	}, nil
}
