package membership

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const inspectionTimeout = 20 * time.Second

// ArgsVariable holds a daemon's arguments, as a JSON array, when it runs "quorate version". That then fails
// unless it could load the daemon's settings. Releases pass it to each other, so it is permanent.
const ArgsVariable = "QUORATE_DAEMON_ARGS"

// program is the path that this process was started from. It is looked up at start-up, before an upgrade can
// move the file. A symbolic link is not resolved, since the link may be what an upgrade changes.
var program, errNoProgram = exec.LookPath(os.Args[0])

// inspect asks the program on disk what it is, which also shows that it runs on this host and takes
// the settings as they now are.
func inspect(ctx context.Context) (*rpc.Program, error) {
	if errNoProgram != nil {
		return nil, errNoProgram
	}
	ctx, cancel := context.WithTimeout(ctx, inspectionTimeout)
	defer cancel()
	args, err := json.Marshal(os.Args[1:])
	if err != nil {
		return nil, err
	}
	ask := exec.CommandContext(ctx, program, "version", "--json")
	ask.Env, ask.WaitDelay = append(os.Environ(), ArgsVariable+"="+string(args)), time.Second
	output, err := ask.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		said, _, _ := strings.Cut(strings.TrimPrefix(string(exit.Stderr), "quorate: "), "\n")
		return nil, fmt.Errorf("%s would not start: %s", program, strings.ToValidUTF8(said[:min(len(said), limits.Label)], ""))
	} else if err != nil {
		return nil, fmt.Errorf("%s does not run: %w", program, err)
	}
	installed := new(rpc.Program)
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(output, installed); err != nil || installed.Version == "" {
		return nil, fmt.Errorf("%s is not a release of Quorate", program)
	}
	return installed, nil
}

// Restart replaces this process with the program on disk. It keeps its pid, so whatever supervises it
// notices nothing. It returns only if that fails.
func Restart() error {
	return fmt.Errorf("restart into %s: %w", program, syscall.Exec(program, os.Args, os.Environ()))
}
