package launch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/quorate/quorate/agent/variables"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/x11"
)

// displays are the X11 displays that an attempt has on this node, oldest first.
type displays struct {
	mu  sync.Mutex
	all []*display
}

type display struct {
	step      *uint32 // nil if it is for every step
	number    int
	authority string // the path of the file that holds its cookie
}

// AddDisplay gives tasks that start from now on the variables of a display on the loopback address: those of one step, or of all if
// that is nil. It saves the cookie in a file in dir that only the job's owner can read, until remove is called.
func (l *Launcher) AddDisplay(dir string, step *uint32, number int, cookie []byte) (remove func(), err error) {
	owner, err := l.owner(0)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // Most clients take the entry that is for any host.
	d := &display{step: step, number: number, authority: filepath.Join(dir, fmt.Sprintf("%s.Xauthority.%s", l.Key, rand.Text()))}
	file, err := os.OpenFile(d.authority, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	_, err = file.Write(x11.Authority(host, number, cookie))
	if user := owner.User; user != nil {
		err = errors.Join(err, file.Chown(int(user.Uid), int(user.Gid)))
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, errors.Join(err, os.Remove(d.authority))
	}
	l.displays.mu.Lock()
	defer l.displays.mu.Unlock()
	l.displays.all = append(l.displays.all, d)
	return func() {
		l.displays.mu.Lock()
		defer l.displays.mu.Unlock()
		l.displays.all = slices.DeleteFunc(l.displays.all, func(other *display) bool { return other == d })
		_ = os.Remove(d.authority) // If it stays, it is removed with the keeper's directory.
	}, nil
}

// variables returns those of a step's display, if it has one. The newest that is for it counts.
func (ds *displays) variables(step uint32) variables.List {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	for _, d := range slices.Backward(ds.all) {
		if d.step == nil || *d.step == step {
			// The name localhost would also lead to the same port of ::1, where another user may listen.
			return variables.List{fmt.Appendf(nil, "DISPLAY=127.0.0.1:%d.0", d.number), []byte("XAUTHORITY=" + d.authority)}
		}
	}
	return nil
}

// mounts gives a container the file that its XAUTHORITY names, if that is a display's.
func (ds *displays) mounts(authority string) []*rpc.ContainerMount {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if !slices.ContainsFunc(ds.all, func(d *display) bool { return d.authority == authority }) {
		return nil
	}
	return []*rpc.ContainerMount{mountAt(authority, authority, true)}
}
