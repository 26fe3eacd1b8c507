package forward

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/x11"
)

const (
	dialWait = 5 * time.Second
	// largestAuthority bounds what is read of a file of cookies.
	largestAuthority = 16 << 20
)

// Display is the display of this host's user, and which nodes are to reach it. Its methods do nothing without --x11.
type Display struct {
	nodes string // all, first or last; empty without --x11

	// Open sets these.
	console *console.Console
	server  x11.Display
	cookie  []byte
}

// Option returns the row of --x11.
func (d *Display) Option() getopt.Option {
	return getopt.New("--x11[=all|batch|first|last]", getopt.Parsed(&d.nodes, parseNodes), "let programs on these nodes use your $DISPLAY; batch means first")
}

func parseNodes(value string) (string, error) {
	switch nodes := strings.ToLower(value); nodes {
	case "":
		return "all", nil
	case "batch":
		return "first", nil
	case "all", "first", "last":
		return nodes, nil
	}
	return "", fmt.Errorf("%.40q is not all, batch, first or last", value)
}

// Wanted reports whether --x11 was given.
func (d *Display) Wanted() bool { return d.nodes != "" }

// Open checks that the display can be reached, and finds its cookie. A display may need none.
func (d *Display) Open(ctx context.Context, c *console.Console) (err error) {
	if !d.Wanted() {
		return nil
	}
	name := c.Getenv("DISPLAY")
	if name == "" {
		return errors.New("--x11 has no display to forward, since DISPLAY is not set; log in with ssh -X")
	}
	d.console = c
	d.server, err = x11.ParseDisplay(name)
	if err != nil {
		return fmt.Errorf("--x11 cannot use DISPLAY: %w", err)
	}
	conn, err := d.dial(ctx)
	if err != nil {
		return fmt.Errorf("--x11 cannot reach the display %s: %w", name, err)
	}
	defer conn.Close()
	cookies, err := d.readCookies()
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("--x11 cannot read the display's cookie: %w", err)
	}
	host, _ := os.Hostname() // Without it, only a cookie for any host is found.
	d.cookie = x11.FindCookie(cookies, host, conn.RemoteAddr(), d.server.Number)
	return nil
}

func (d *Display) dial(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialWait)
	defer cancel()
	return d.server.Dial(ctx)
}

func (d *Display) readCookies() ([]byte, error) {
	name := d.console.Getenv("XAUTHORITY")
	if name == "" {
		name = d.console.Getenv("HOME") + "/.Xauthority"
	}
	file, err := d.console.Files.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, largestAuthority))
}

// Forward gives a running step the display, or the whole job for nil, until ctx ends. It returns once the nodes are ready, or a
// signal has come.
func (d *Display) Forward(ctx context.Context, job allocation.Job, step *uint32, signals <-chan os.Signal) error {
	if !d.Wanted() {
		return nil
	}
	err := allocation.UntilSignal(ctx, signals, func(context.Context) error {
		nodes, err := job.Locate(ctx, step)
		if err != nil {
			return err
		}
		switch d.nodes {
		case "first":
			nodes = nodes[:min(1, len(nodes))]
		case "last":
			nodes = nodes[max(0, len(nodes)-1):]
		}
		request := &peer.ForwardDisplayRequest{DisplayId: rand.Text(), Step: step}
		ready := make(chan error, len(nodes))
		for _, node := range nodes {
			go d.serveNode(ctx, job, allocation.NodeOf(node), request, ready)
		}
		for range nodes {
			if err := <-ready; err != nil {
				return err
			}
		}
		return nil
	})
	return d.console.CallFailed(d.console.Name+": error: Unable to forward the display: ", err)
}

// serveNode keeps one node's display. It says once on ready whether that could be made.
func (d *Display) serveNode(ctx context.Context, job allocation.Job, node peer.Node, request *peer.ForwardDisplayRequest, ready chan<- error) {
	var once sync.Once
	err := job.RetryWhileUnreachable(ctx, node, func(call context.Context) error {
		stream, err := job.Steps.ForwardDisplay(call)
		if err != nil {
			return err
		}
		_ = stream.Send(request) // If it fails, Recv returns the cause.
		for {
			response, err := stream.Recv()
			if err != nil {
				return err
			}
			once.Do(func() { ready <- nil })
			if number := response.GetConnection(); number != 0 {
				go d.connect(peer.ToNode(ctx, node, job.ID), job, &peer.ConnectDisplayRequest{DisplayId: request.GetDisplayId(), Connection: number})
			}
		}
	})
	if err == nil {
		err = errors.New("the job has ended")
	}
	once.Do(func() { ready <- allocation.Refusal(node.Name, err) })
}
