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
	"github.com/quorate/quorate/rpc/peer"
)

// Handle is how an agent reaches one keeper, or what a dead one left.
type Handle struct {
	dir     directory
	first   net.Conn // if this agent started the keeper: the connection that it made before the keeper ran
	channel atomic.Pointer[channel[*wire.Request]]
	steps   *grpc.ClientConn // made at the first need
}

// Find returns a handle on each keeper that has left anything in the data directory.
func Find(dataDir string) ([]*Handle, error) {
	all, err := directories(dataDir)
	if err != nil {
		return nil, fmt.Errorf("find the keepers: %w", err)
	}
	handles := make([]*Handle, len(all))
	for i, h := range all {
		handles[i] = &Handle{dir: h}
	}
	return handles, nil
}

// Start starts a keeper from this binary. The data directory's path must be absolute.
func Start(dataDir string) (*Handle, error) {
	h := &Handle{dir: directory(filepath.Join(keepersDir(dataDir), rand.Text()))}
	if err := h.start(); err != nil {
		return nil, fmt.Errorf("start a keeper: %w", errors.Join(err, h.Discard()))
	}
	return h, nil
}

func (h *Handle) start() error {
	keepers := filepath.Dir(string(h.dir))
	spool := filepath.Dir(keepers)
	for _, dir := range []string{spool, keepers, string(h.dir)} {
		if err := durable.Mkdir(dir); err != nil {
			return err
		}
	}
	scripts := h.dir.scripts()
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
	socket, err := h.dir.listen(orderSocket)
	if err != nil {
		return err
	}
	defer socket.Close()
	conn, err := h.dir.dial(orderSocket)
	if err != nil {
		return err
	}
	watchdog := &exec.Cmd{
		Path: self, Args: []string{watchdogName}, Env: h.dir.environment(), Dir: "/", Stderr: log,
		ExtraFiles: []*os.File{socket}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := watchdog.Start(); err != nil {
		return errors.Join(err, conn.Close())
	}
	go func() { _ = watchdog.Wait() }() // This only reaps it. Its lock tells whether it lives.
	h.first = conn
	return nil
}

// ID tells keepers apart.
func (h *Handle) ID() string { return h.dir.id() }

// Follow passes on the keeper's updates, and returns nil once it is dead. Each connection begins with a
// Hello, which makes up for whatever was lost with the one before. Follow also kills a keeper that
// hangs past its lease, if the watchdog fails to.
func (h *Handle) Follow(ctx context.Context, deliver func(*wire.Update)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go h.dir.backUpWatchdog(ctx)
	for conn := h.first; ; conn = nil {
		if conn == nil {
			if dialled, err := h.dir.dial(orderSocket); err == nil {
				conn = dialled
			}
		}
		if conn != nil {
			if err := h.listen(ctx, conn, deliver); err != nil {
				return err
			}
		}
		if pid, err := h.dir.lockHolder(keeperRole); pid == 0 && err == nil {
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
	for update := new(wire.Update); c.receive(update) == nil; update = new(wire.Update) {
		if protocol := update.GetHello().GetProtocol(); protocol > wire.Protocol {
			return fmt.Errorf("keeper %s speaks protocol %d and this agent only %d; run a newer agent until its jobs have ended",
				h.ID(), protocol, wire.Protocol)
		}
		deliver(update)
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
			grpc.WithStaticStreamWindowSize(peer.UserWindow), grpc.WithStaticConnWindowSize(limits.Window),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(limits.Message)),
			grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return h.dir.dial(stepSocket) }))
	}
	return h.steps, err
}

// Close ends the connection that Steps made.
func (h *Handle) Close() {
	if h.steps != nil {
		_ = h.steps.Close() // It fails only if it is closed already.
	}
}

// Current reports whether this binary should give new attempts to the keeper that sent a Hello.
func Current(hello *wire.Hello) bool {
	binary, err := binaryID()
	return err == nil && hello.GetBinary() == binary && !hello.GetRetiring()
}

// Discard removes all that a dead keeper left. That takes long if its jobs have left many temporary files.
func (h *Handle) Discard() error {
	h.Close()
	return errors.Join(h.dir.removeLeftovers(), os.RemoveAll(h.dir.scripts()), os.RemoveAll(string(h.dir)))
}
