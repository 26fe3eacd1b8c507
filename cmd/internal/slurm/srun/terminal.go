package srun

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/term"

	"github.com/quorate/quorate/rpc/peer"
)

// terminal is srun's own terminal, in raw mode so that every key reaches the task's terminal. Its methods do nothing
// on nil.
type terminal struct {
	before *term.State
}

// checkPTY turns --pty off if srun itself has no terminal.
func (s *command) checkPTY() {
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

// endLine writes the carriage return after one of srun's own lines, which a raw terminal does not add.
func (t *terminal) endLine() {
	if t != nil {
		returnCarriage()
	}
}

func returnCarriage() {
	if term.IsTerminal(syscall.Stderr) {
		fmt.Fprint(os.Stderr, "\r")
	}
}

func (t *terminal) restore() {
	if t != nil {
		_ = term.Restore(syscall.Stdin, t.before) // fails only if the terminal has hung up
	}
}
