package upkeep

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/quorate/quorate/rpc"
)

const inspectionTimeout = 20 * time.Second

// program is the path that this process was started from. It is looked up at once, while that still
// is where the running file lies; a symbolic link is kept, since it may be what an upgrade changes.
var program, errNoProgram = exec.LookPath(os.Args[0])

// inspect asks the program on disk what it is, which also shows that it runs on this host.
func inspect(ctx context.Context) (*rpc.Program, error) {
	if errNoProgram != nil {
		return nil, errNoProgram
	}
	ctx, cancel := context.WithTimeout(ctx, inspectionTimeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, program, "version", "--json").Output()
	if err != nil {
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
