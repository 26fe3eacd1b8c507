package srun

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/quorate/quorate/rpc/dialect"
	"github.com/quorate/quorate/rpc/peer"
)

// backgroundPause is how often an srun in a shell's background checks whether it has the terminal.
const backgroundPause = 250 * time.Millisecond

// A mode is the value of --input, --output or --error. The zero mode is srun's own stream, for all tasks.
type mode struct {
	rank *uint32 // srun's own stream, for this task alone
	file string
}

func (h *hub) parseMode(option, value string) (mode, error) {
	rank, err := strconv.ParseUint(value, 10, 32)
	switch {
	case value == "" || value == "-" || strings.EqualFold(value, "all"):
		return mode{}, nil
	case strings.EqualFold(value, "none"):
		return mode{file: os.DevNull}, nil
	case err != nil:
		return mode{file: value}, nil
	case rank >= uint64(h.size()):
		return mode{}, fmt.Errorf("--%s names task %d, but the step has %d; for a file, write ./%s", option, rank, h.size(), value)
	}
	return mode{rank: new(uint32(rank))}, nil
}

// size returns the number of the step's tasks.
func (h *hub) size() int { return sizeOf(h.tasks.GetLayout()) }

func sizeOf(layout *peer.Layout) (tasks int) {
	for _, node := range layout.GetNodes() {
		tasks += len(node.GetRanks())
	}
	return tasks
}

func (h *hub) routeInput() error {
	input, err := h.parseMode("input", h.input)
	if dialect.OwnStream(input.file) == dialect.Stdin {
		input = mode{}
	}
	if h.pty {
		input = mode{rank: new(uint32(0))}
	}
	h.tasks.Stdin, h.tasks.StdinRank = []byte(input.file), input.rank
	return err
}

// forwardInput copies standard input to the nodes that read it, at the pace of the slowest.
func (h *hub) forwardInput() {
	if len(h.tasks.Stdin) > 0 {
		return
	}
	readers := slices.DeleteFunc(slices.Clone(h.nodes), func(node *channel) bool {
		return h.tasks.StdinRank != nil && !slices.Contains(node.placement.GetRanks(), *h.tasks.StdinRank)
	})
	readInput(func(input []byte, last bool) {
		request := &peer.RunRequest{Input: input, InputClosed: last}
		for _, node := range readers {
			node.awaitRoom(len(input))
			node.post(request)
		}
	})
}

// readInput calls take with each piece of standard input, until its end.
func readInput(take func(input []byte, last bool)) {
	// In a shell's background, a read of the terminal then fails rather than stops srun.
	signal.Ignore(syscall.SIGTTIN)
	for buffer := make([]byte, peer.Chunk); ; {
		n, err := os.Stdin.Read(buffer)
		if errors.Is(err, syscall.EIO) && term.IsTerminal(syscall.Stdin) {
			time.Sleep(backgroundPause)
			continue
		}
		take(bytes.Clone(buffer[:n]), err != nil)
		if err != nil {
			return
		}
	}
}
