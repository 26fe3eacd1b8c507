package srun

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/term"

	"github.com/quorate/quorate/rpc/peer"
)

// terminal is srun's own terminal while it passes every key on to a task's. A nil one does nothing.
type terminal struct {
	before *term.State
}

// settlePTY does without --pty where there is no terminal to stand in for.
func (s *command) settlePTY() {
	if s.pty && !term.IsTerminal(syscall.Stdin) {
		s.pty = false
		s.Notef("error: Not using a pseudo-terminal, disregarding --pty option")
	}
}

func takeTerminal() (*terminal, error) {
	before, err := term.MakeRaw(syscall.Stdin)
	if err != nil {
		return nil, fmt.Errorf("set up the terminal: %w", err)
	}
	return &terminal{before}, nil
}

func (*terminal) size() *peer.Terminal {
	columns, rows, _ := term.GetSize(syscall.Stdin) // zero is how a terminal says that its size is unknown
	return &peer.Terminal{Rows: uint32(rows), Columns: uint32(columns)}
}

// returnCarriage completes a line of srun's own, which a raw terminal does not.
func (t *terminal) returnCarriage() {
	if t != nil && term.IsTerminal(syscall.Stderr) {
		fmt.Fprint(os.Stderr, "\r")
	}
}

func (t *terminal) restore() {
	if t != nil {
		_ = term.Restore(syscall.Stdin, t.before) // fails only if the terminal has hung up
	}
}
