package sim

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// The fields of a row that a replay uses, counted from zero, and how many a row has.
const (
	submitField, runField, givenField, askedField, limitField, userField = 1, 3, 4, 7, 8, 11
	rowFields                                                            = 18
)

// memoryPerCPU is what each node claims. A trace's jobs name no memory, so it never binds.
const memoryPerCPU = 4096

// Machine is the size of a simulated cluster. Its last node is smaller if NodeCPUs does not divide CPUs.
type Machine struct{ CPUs, NodeCPUs uint32 }

func (m Machine) nodes() int {
	return int((uint64(m.CPUs) + uint64(m.NodeCPUs) - 1) / uint64(m.NodeCPUs))
}

// Read reads a trace in Standard Workload Format, gzipped or not. What the machine leaves zero comes
// from the trace's header.
func Read(r io.Reader, machine Machine) (*Trace, error) {
	if err := measure(r); err != nil {
		return nil, err
	}
	text, err := decompress(r)
	if err != nil {
		return nil, err
	}
	t, header := new(Trace), map[string]uint32{}
	lines := bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
	lines.Split(scanLines)
	number := 1
	for ; lines.Scan() && lines.Err() == nil; number++ {
		if comment, is := strings.CutPrefix(strings.TrimSpace(lines.Text()), ";"); is {
			noteHeader(header, comment)
		} else if err := t.addRow(strings.Fields(comment)); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("line %d: %w", number, err)
	}
	if len(t.jobs)+t.Dropped == 0 {
		return nil, errors.New("it has no rows of jobs")
	}
	machine, err = machine.complete(header["maxprocs"], header["maxnodes"])
	if err != nil {
		return nil, err
	}
	for left := machine.CPUs; left > 0; left -= min(left, machine.NodeCPUs) {
		cpus := min(left, machine.NodeCPUs)
		t.nodes = append(t.nodes, &rpc.Node{Hardware: &rpc.Hardware{Cpus: cpus, MemoryMb: uint64(cpus) * memoryPerCPU}})
	}

	rows := len(t.jobs) + t.Dropped
	t.jobs = slices.DeleteFunc(t.jobs, func(j job) bool { return j.widest > machine.CPUs })
	t.Dropped = rows - len(t.jobs)
	if len(t.jobs) == 0 {
		return nil, fmt.Errorf("none of its %d rows is a job with a size of 1 to %d CPUs, a run time and a time limit", rows, machine.CPUs)
	}
	t.sort()
	return t, nil
}

// scanLines is bufio.ScanLines, but a carriage return alone also ends a line.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 && i+1 < len(data) && data[i] == '\r' && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}

func decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		text, err := gzip.NewReader(buffered)
		return &boundedText{text: text}, err
	}
	return &boundedText{text: buffered}, nil
}

var errTooLarge = fmt.Errorf("its text is larger than %d MiB; cut it into periods", limits.Trace>>20)

// boundedText fails once it has given more than a trace may hold.
type boundedText struct {
	text io.Reader
	size int
}

func (b *boundedText) Read(into []byte) (int, error) {
	n, err := b.text.Read(into)
	b.size += n
	if b.size > limits.Trace {
		return n, errTooLarge
	}
	return n, err
}

// measure refuses a file that is too large before any of it is parsed, which takes far longer. A pipe can
// be read only once, so it is left alone. Any other fault is left for the parser, which knows the line.
func measure(r io.Reader) error {
	file, ok := r.(io.Seeker)
	if !ok {
		return nil
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if errors.Is(err, syscall.ESPIPE) {
		return nil
	}
	if text, err := decompress(r); err == nil {
		if _, err := io.Copy(io.Discard, text); errors.Is(err, errTooLarge) {
			return err
		}
	}
	_, rewound := file.Seek(start, io.SeekStart)
	return cmp.Or(err, rewound)
}

// noteHeader keeps the number in a comment such as "MaxProcs: 128".
func noteHeader(header map[string]uint32, comment string) {
	key, value, _ := strings.Cut(comment, ":")
	if words := strings.Fields(value); len(words) > 0 {
		if n, err := strconv.ParseUint(words[0], 10, 32); err == nil {
			header[strings.ToLower(strings.TrimSpace(key))] = uint32(n)
		}
	}
}

func (t *Trace) addRow(words []string) error {
	if len(words) == 0 {
		return nil
	}
	if len(words) < rowFields {
		return fmt.Errorf("a row needs %d fields between blanks, and this has %d", rowFields, len(words))
	}
	var row [rowFields]float64
	for i := range row {
		var err error
		row[i], err = strconv.ParseFloat(words[i], 64)
		if err != nil || math.IsNaN(row[i]) {
			return fmt.Errorf("field %d is %.20q, which is not a number", i+1, words[i])
		}
	}
	for _, i := range []int{submitField, runField, givenField, askedField, limitField, userField} {
		row[i] = math.Ceil(row[i])
		if math.Abs(row[i]) > math.MaxUint32 {
			return fmt.Errorf("field %d is %.20s, which is out of range", i+1, words[i])
		}
	}
	cpus := row[askedField]
	if cpus <= 0 {
		cpus = row[givenField]
	}
	if cpus <= 0 || row[runField] <= 0 || row[limitField] <= 0 || row[submitField] < 0 {
		t.Dropped++
		return nil
	}
	t.jobs = append(t.jobs, job{
		submit: second * int64(row[submitField]), run: second * int64(min(row[runField], row[limitField])), limit: second * int64(row[limitField]),
		cpus: uint32(cpus), user: uint32(max(0, row[userField])), widest: uint32(max(cpus, row[givenField])),
	})
	return nil
}

// complete fills in a machine from a header. The nodes are all alike, and as near as can be to as many
// as the header says.
func (m Machine) complete(maxProcs, maxNodes uint32) (Machine, error) {
	m.CPUs = cmp.Or(m.CPUs, maxProcs, maxNodes)
	if m.CPUs == 0 {
		return m, errors.New("its header gives neither MaxProcs nor MaxNodes, so give the machine's size with --cpus")
	}
	if m.NodeCPUs == 0 {
		for m.NodeCPUs = max(1, maxProcs/cmp.Or(maxNodes, maxProcs, 1)); m.CPUs%m.NodeCPUs != 0; {
			m.NodeCPUs--
		}
	}
	if m.nodes() > limits.Hosts {
		return m, fmt.Errorf("%d CPUs make more than %d nodes of %d; give larger ones with --node-cpus", m.CPUs, limits.Hosts, m.NodeCPUs)
	}
	return m, nil
}
