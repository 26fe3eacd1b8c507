package keeper

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/quorate/quorate/agent/durable"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/limits"
)

// Handle is an agent's hold on one keeper, live or dead.
type Handle struct {
	home    home
	first   net.Conn // made before the keeper was, if this agent started it
	channel atomic.Pointer[channel[*wire.Request]]
	steps   *grpc.ClientConn // made at the first need
}

// Find returns a handle on each keeper that has left anything in the data directory.
func Find(dataDir string) ([]*Handle, error) {
	all, err := homes(dataDir)
	if err != nil {
		return nil, fmt.Errorf("find the keepers: %w", err)
	}
	handles := make([]*Handle, len(all))
	for i, h := range all {
		handles[i] = &Handle{home: h}
	}
	return handles, nil
}

// Start starts a keeper from this binary. The data directory's path must be absolute.
func Start(dataDir string) (*Handle, error) {
	h := &Handle{home: home(filepath.Join(homesDir(dataDir), rand.Text()))}
	if err := h.start(); err != nil {
		return nil, fmt.Errorf("start a keeper: %w", errors.Join(err, h.Discard()))
	}
	return h, nil
}

func (h *Handle) start() error {
	keepers := filepath.Dir(string(h.home))
	spool := filepath.Dir(keepers)
	for _, dir := range []string{spool, keepers, string(h.home)} {
		if err := durable.Mkdir(dir); err != nil {
			return err
		}
	}
	scripts := h.home.scripts()
	if err := os.MkdirAll(scripts, 0o711); err != nil {
		return err
	}
	if err := errors.Join(os.Chmod(filepath.Dir(scripts), 0o711), os.Chmod(scripts, 0o711)); err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(spool, "keeper.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	socket, err := h.home.listen(orderSocket)
	if err != nil {
		return err
	}
	defer socket.Close()
	conn, err := h.home.dial(orderSocket)
	if err != nil {
		return err
	}
	watchdog := &exec.Cmd{
		Path: self, Args: []string{watchdogName}, Env: h.home.environment(), Dir: "/", Stderr: log,
		ExtraFiles: []*os.File{socket}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := watchdog.Start(); err != nil {
		return errors.Join(err, conn.Close())
	}
	go func() { _ = watchdog.Wait() }() // Its end shows in its lock.
	h.first = conn
	return nil
}

// ID tells keepers apart.
func (h *Handle) ID() string { return h.home.id() }

// Follow passes on the keeper's news, and returns nil once it is dead. Each connection begins with a
// Hello, which makes up for whatever was lost with the one before. Meanwhile it kills the keeper if that
// hangs past its lease and the watchdog fails to.
func (h *Handle) Follow(ctx context.Context, deliver func(*wire.Update)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go h.home.backUpWatchdog(ctx)
	for conn := h.first; ; conn = nil {
		if conn == nil {
			if dialled, err := h.home.dial(orderSocket); err == nil {
				conn = dialled
			}
		}
		if conn != nil {
			if err := h.listen(ctx, conn, deliver); err != nil {
				return err
			}
		}
		if pid, err := h.home.occupant(keeperRole); pid == 0 && err == nil {
			return ctx.Err()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (h *Handle) listen(ctx context.Context, conn net.Conn, deliver func(*wire.Update)) error {
	c := newChannel[*wire.Request](conn)
	defer c.close()
	defer context.AfterFunc(ctx, c.close)()
	h.channel.Store(c)
	for news := new(wire.Update); c.receive(news) == nil; news = new(wire.Update) {
		if protocol := news.GetHello().GetProtocol(); protocol > wire.Protocol {
			return fmt.Errorf("keeper %s speaks protocol %d and this agent only %d; run a newer agent until its jobs have ended",
				h.ID(), protocol, wire.Protocol)
		}
		deliver(news)
	}
	return ctx.Err()
}

// Send never blocks. The request is dropped if the keeper is not connected.
func (h *Handle) Send(request *wire.Request) {
	if c := h.channel.Load(); c != nil {
		c.send(request)
	}
}

// Steps returns the connection to the keeper's StepService. Only one goroutine may call it and Close.
func (h *Handle) Steps() (conn *grpc.ClientConn, err error) {
	if h.steps == nil {
		h.steps, err = grpc.NewClient("passthrough:///keeper",
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(limits.Message)),
			grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return h.home.dial(stepSocket) }))
	}
	return h.steps, err
}

// Close ends the connection that Steps made.
func (h *Handle) Close() {
	if h.steps != nil {
		_ = h.steps.Close() // It fails only if it is closed already.
	}
}

// Current reports whether a keeper that says this should be given new attempts by this binary.
func Current(hello *wire.Hello) bool {
	binary, err := binaryID()
	return err == nil && hello.GetBinary() == binary && !hello.GetRetiring()
}

// Discard removes all that a dead keeper left.
func (h *Handle) Discard() error {
	h.Close()
	return errors.Join(h.home.removeCgroups(), os.RemoveAll(h.home.scripts()), os.RemoveAll(string(h.home)))
}
