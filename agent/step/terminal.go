package step

import (
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/rpc/peer"
)

// connectTerminal gives a task a terminal, whose output goes to deliver, and returns it as the task's three streams.
func (t *task) connectTerminal(size *peer.Terminal, deliver func([]byte)) ([3]*os.File, error) {
	masters, slave, err := openTerminal()
	if err != nil {
		return [3]*os.File{}, err
	}
	t.input, t.terminal = masters[0], true
	t.resize(size)
	t.outputs = append(t.outputs, startOutputReader(masters[1], deliver))
	return [3]*os.File{slave, slave, slave}, nil
}

// openTerminal returns two copies of a master that does not block, so that input and output can be closed apart.
func openTerminal() (masters [2]*os.File, slave *os.File, err error) {
	master, slave, err := pty.Open()
	if err != nil {
		return masters, nil, err
	}
	defer master.Close()
	fd := master.Fd()
	err = unix.SetNonblock(int(fd), true)
	for i := 0; i < len(masters) && err == nil; i++ {
		var copied int
		copied, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			masters[i] = os.NewFile(uintptr(copied), master.Name())
		}
	}
	if err != nil {
		closeAll(masters[0], slave)
	}
	return masters, slave, err
}

// resize does nothing for a task that has no terminal, or whose terminal has been closed.
func (t *task) resize(size *peer.Terminal) {
	if !t.terminal {
		return
	}
	if raw, err := t.input.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(size.GetRows()), Col: uint16(size.GetColumns())})
		})
	}
}
