package proc

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// onTheNode enters no container, but starts a process in the same way.
func onTheNode() *Container {
	return &Container{Enter: []string{"/usr/bin/env"}, Dirs: []string{"/none", "/"}, KillAndWait: func(trees ...*Tree) { <-Trees(trees).Gone() }}
}

func TestAProgramInAContainerIsLookedForThere(t *testing.T) {
	path := "PATH=/none::/dev/null:/" + strings.Repeat("x", unix.PathMax) + ":bin"
	expect(t, Command{Args: []string{"sh", "-c", "pwd"}, Env: []string{path}, Container: onTheNode()}, "/")

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := output(t, Command{Args: []string{strings.Repeat("x", 100_000)}, Env: []string{"PATH=" + strings.Repeat("a:", 5000)}, Container: onTheNode()})
	runtime.ReadMemStats(&after)
	if refusal, ok := errors.AsType[*ExecError](err); !ok || refusal.Errno != unix.ENAMETOOLONG {
		t.Errorf("a long name gives %v", err)
	}
	if used := after.TotalAlloc - before.TotalAlloc; used > 50<<20 {
		t.Errorf("a long name in a long PATH takes %d MiB", used>>20)
	}
}

func TestTheCallerWaitsForAProcessThatHangsOnItsWayIntoAContainer(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	defer writer.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = reader.Read(make([]byte, 1))
		cancel()
	}()
	var left Trees
	_, err = reaper.Start(ctx, Command{
		Args: []string{"true"}, Prepare: func() ([]*os.File, error) { return Duplicate(os.Stdin, writer, writer) },
		Container: &Container{Enter: shell("echo; exec /bin/sleep 3600"), KillAndWait: func(trees ...*Tree) { left = trees }},
	})
	if !errors.Is(err, context.Canceled) || len(left) != 1 {
		t.Fatalf("got %v, and %d trees to wait for", err, len(left))
	}
	<-left.Gone()
}
