package launch

import (
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// lateReader is `seq 3 > >(cat > FILE)`, with a reader that is sure to write only after its parent has exited.
const lateReader = `#!/bin/sh
(until [ "$(cut -d' ' -f3 /proc/$$/stat 2>/dev/null || echo Z)" = Z ]; do :; done; sleep 0.1; seq 3 > "$1") &
`

func TestWhatAScriptOrATaskLeavesBehindMayFinish(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	reader := c.WriteFile("reader", lateReader)
	c.Submit("--wait", reader, "script.out")
	c.Run("srun", reader, "task.out")
	for _, name := range []string{"script.out", "task.out"} {
		if got := c.ReadFile(name); got != "1\n2\n3" {
			t.Errorf("%s holds %q", name, got)
		}
	}
	if got := c.Run("srun", reader, "/dev/stdout"); got != "1\n2\n3" {
		t.Errorf("srun printed %q", got)
	}
}
