package srun

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/outdir"
	"github.com/quorate/quorate/rpc/dialect"
)

// longestLine is how much of an unfinished line is held back, for each task.
const longestLine = 16 << 10

// A printer writes one stream of every task to one place, so that their lines do not mix.
type printer struct {
	out        io.Writer
	only       *uint32 // if set, other ranks are dropped
	labelWidth int     // zero for no labels
	immediate  bool    // unfinished lines are not held back

	mu      *sync.Mutex // shared with the other stream, which may be the same pipe
	held    map[uint32][]byte
	midLine map[uint32]bool // the rank's last write left a line open
	broken  bool
}

// print takes a piece of a task's output. Only the first failure is returned; later output is dropped.
func (p *printer) print(rank uint32, data []byte) error {
	if p.only != nil && *p.only != rank {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.immediate {
		data = append(p.held[rank], data...)
		whole := bytes.LastIndexByte(data, '\n') + 1
		if len(data)-whole > longestLine {
			whole = len(data)
		}
		data, p.held[rank] = data[:whole], bytes.Clone(data[whole:])
	}
	return p.write(rank, data)
}

// flush writes what is held back of a task that has ended. With labels, it also ends the line.
func (p *printer) flush(rank uint32) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	rest := p.held[rank]
	delete(p.held, rank)
	if p.labelWidth > 0 && (len(rest) > 0 || p.midLine[rank]) {
		rest = append(rest, '\n')
	}
	return p.write(rank, rest)
}

func (p *printer) write(rank uint32, data []byte) error {
	if len(data) == 0 || p.broken {
		return nil
	}
	if p.labelWidth > 0 {
		var labelled []byte
		for line := range bytes.Lines(data) {
			if !p.midLine[rank] {
				labelled = fmt.Appendf(labelled, "%*d: ", p.labelWidth, rank)
			}
			labelled, p.midLine[rank] = append(labelled, line...), line[len(line)-1] != '\n'
		}
		data = labelled
	}
	_, err := p.out.Write(data)
	p.broken = err != nil
	return err
}

// routeOutput decides where each stream goes. A file for one task or one node is written on that node. A file that
// several nodes share is written by srun, because appends from several hosts to a network file system can overwrite
// each other.
func (h *hub) routeOutput() error {
	var mu sync.Mutex
	opened := map[string]*os.File{}
	route := func(option, value string, own *os.File, remote *[]byte) (*printer, error) {
		m, err := h.parseMode(option, value)
		p := &printer{
			out: own, only: m.rank, immediate: h.unbuffered || h.pty || h.size() == 1 && !h.label,
			mu: &mu, held: map[uint32][]byte{}, midLine: map[uint32]bool{},
		}
		if h.label && !h.pty {
			p.labelWidth = len(strconv.Itoa(h.size() - 1))
		}
		if err != nil || m.file == "" || h.pty {
			return p, err
		}
		// Opened again, a file of srun's own would be emptied, and a terminal may be another user's.
		if stream := map[dialect.Stream]*os.File{dialect.Stdout: os.Stdout, dialect.Stderr: os.Stderr}[dialect.OwnStream(m.file)]; stream != nil {
			p.out = stream
			return p, nil
		}
		name := h.sharedName(m.file)
		if dialect.VariesByTask(m.file) || name == os.DevNull {
			*remote = []byte(m.file)
			return p, nil
		}
		if opened[name] == nil {
			opened[name], err = h.create(name)
		}
		p.out = opened[name]
		return p, err
	}
	var err error
	h.stdout, err = route("output", h.output, os.Stdout, &h.tasks.Stdout)
	if err != nil {
		return err
	}
	h.stderr, err = route("error", cmp.Or(h.errorOutput, h.output), os.Stderr, &h.tasks.Stderr)
	return err
}

// create opens an output file, which stays open until srun exits.
func (h *hub) create(name string) (*os.File, error) {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if !h.tasks.GetAppend() {
		flags |= os.O_TRUNC
	}
	if !strings.HasPrefix(name, "/") {
		name = string(h.tasks.GetWorkDir()) + "/" + name
	}
	name = h.Reachable(name)
	defer unix.Umask(unix.Umask(int(h.tasks.GetUmask())))
	file, err := os.OpenFile(name, flags, 0o666)
	if !errors.Is(err, unix.ENOENT) {
		return file, err
	}
	if err := outdir.Make(name, h.Reachable(string(h.tasks.GetWorkDir())+"/."), outdir.Open); err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	return os.OpenFile(name, flags, 0o666)
}

// sharedName fills in the patterns of a file's name that are the same for all tasks.
func (h *hub) sharedName(pattern string) string {
	layout := h.tasks.GetLayout()
	job := variablesOf(layout)
	values := dialect.Values{
		Job: h.job.ID, ArrayIndex: dialect.NoIndex, Restarts: job.count("SLURM_RESTART_COUNT"), Step: new(layout.GetStep()),
		User: job.text("SLURM_JOB_USER"), JobName: job.text("SLURM_JOB_NAME"),
	}
	if array, err := strconv.ParseUint(job.text("SLURM_ARRAY_JOB_ID"), 10, 64); err == nil {
		values.ArrayJob, values.ArrayIndex = array, job.count("SLURM_ARRAY_TASK_ID")
	}
	return values.Expand(pattern)
}
