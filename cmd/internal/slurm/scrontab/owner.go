package scrontab

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path"
	"strings"

	"github.com/quorate/quorate/rpc"
)

// owner is the user whose table it is.
type owner struct{ name, home string }

// findOwner asks this host's name service. A program without cgo can reach that only through getent.
func (s *command) findOwner(ctx context.Context) (owner, error) {
	name := s.user
	if name == "" {
		caller, err := s.cluster.GetCaller(ctx, new(rpc.GetCallerRequest))
		if err != nil {
			return owner{}, err
		}
		name = caller.GetUser().GetName()
	}
	entry, _ := exec.CommandContext(ctx, "getent", "--", "passwd", name).Output() // It prints nothing if it fails.
	if fields := strings.Split(string(entry), ":"); len(fields) == 7 && path.IsAbs(fields[5]) {
		return owner{fields[0], fields[5]}, nil
	}
	if s.user == "" || s.list {
		return owner{name, cmp.Or(s.Getenv("HOME"), "/")}, nil
	}
	return owner{}, fmt.Errorf("this host knows no user %s with a home directory", name)
}
