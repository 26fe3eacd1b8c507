package launch

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/agent/proc"
)

const (
	loginTimeout = time.Minute
	loginHeading = "QUORATE_LOGIN_ENVIRONMENT"

	// loginProbe runs as the user, whose id is its argument, and prints the environment of a login
	// shell after whatever its profile prints. The command comes on standard input because csh takes
	// no other option together with -l.
	loginProbe = `IFS=: read -r _ _ _ _ _ HOME SHELL <<END
$(getent passwd "$1")
END
export HOME="${HOME:-/}" SHELL="${SHELL:-/bin/sh}"
cd 2>/dev/null
case $SHELL in *nologin | *false) shell=/bin/sh ;; *) shell=$SHELL ;; esac
echo 'echo ` + loginHeading + `; exec /usr/bin/env -0' | "$shell" -l`
)

// loginEnvironment returns the variables that the owner's login shell sets on this node.
func (l *Launcher) loginEnvironment(as proc.Identity) ([][]byte, error) {
	owner := l.user()
	var output boundedBuffer
	err := l.capture(l.Halted, proc.Command{
		Args:   []string{"/bin/sh", "-c", loginProbe, "sh", strconv.FormatUint(uint64(owner.GetUid()), 10)},
		Env:    []string{"USER=" + owner.GetName(), "LOGNAME=" + owner.GetName(), "PATH=/usr/local/bin:/usr/bin:/bin"},
		As:     as,
		Permit: l.AwaitLease,
	}, loginTimeout, &output, false)
	if IsEnding(err) {
		return nil, err
	}
	if _, ownFault := errors.AsType[exitError](err); ownFault {
		return nil, rejected("the login shell of %s %v", owner.GetName(), err)
	}
	if err != nil {
		return nil, fmt.Errorf("the login shell of %s %w", owner.GetName(), err)
	}
	_, listing, found := bytes.Cut(output.content, []byte(loginHeading+"\n"))
	if !found || output.overflowed {
		return nil, rejected("the login shell of %s gave no environment, or too large a one", owner.GetName())
	}
	own, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return withInPath(slices.DeleteFunc(bytes.Split(listing, []byte{0}), func(entry []byte) bool { return len(entry) == 0 }), filepath.Dir(own)), nil
}

// withInPath puts a directory first in a PATH that lacks it. Slurm's commands are installed beside this
// program, wherever that is, and a job must find them.
func withInPath(environment [][]byte, dir string) [][]byte {
	for i, entry := range environment {
		if path, ok := strings.CutPrefix(string(entry), "PATH="); ok && !slices.Contains(filepath.SplitList(path), dir) {
			environment[i] = []byte("PATH=" + dir + ":" + path)
		}
	}
	return environment
}
