package broadcast

import (
	"context"
	"os/exec"
	"path"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
)

// libraries returns the paths of those that a program would load here, less the excluded. It warns of any that it cannot find.
func (o Options) libraries(ctx context.Context, c *console.Console, program string) (paths []string) {
	if !path.IsAbs(program) {
		program = "./" + program // It may begin with a dash.
	}
	ldd := exec.CommandContext(ctx, "ldd", program)
	ldd.Env = c.Environment
	listing, err := ldd.Output()
	if err != nil {
		c.Notef("warning: %s is sent without libraries, since ldd lists none: %v", program, err)
		return nil
	}
	// A line is "NAME => PATH (ADDRESS)", "NAME => not found", or "PATH (ADDRESS)".
	for line := range strings.Lines(string(listing)) {
		name, found, _ := strings.Cut(strings.TrimSpace(line), " => ")
		if found == "" {
			found = name
		}
		library, _, _ := strings.Cut(found, " (0x")
		if found == "not found" {
			c.Notef("warning: %s needs %s, which is not on this host", program, name)
		} else if strings.Contains(library, "/") && !o.excludes(library) {
			paths = append(paths, library)
		}
	}
	return paths
}
