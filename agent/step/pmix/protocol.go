package pmix

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"sync"
)

// Program is the helper's name. It is installed beside quorate.
const Program = "quorate-pmix"

// The helper's commands. CheckCommand only loads the library. If either fails, the helper says why on standard error.
const (
	CheckCommand = "check"
	ServeCommand = "serve"
)

// The descriptors that the helper inherits for ServeCommand.
const (
	ControlDescriptor    = 3 + iota // carries a Job, and then Messages both ways; the helper exits when it ends
	ListenerDescriptor              // the port that the tasks have been given
	ConnectionDescriptor            // the first task's connection
)

// ServerNamespace is the name by which the tasks know the library, whose rank is 0.
const ServerNamespace = "quorate-pmix"

// DataStore is the library's component that keeps what tasks put. It is the one that all versions share, and needs no files.
const DataStore = "hash"

// maxMessage holds a node's part of a fence of 8 MiB, in base 64.
const maxMessage = 11 << 20

// Job describes a step to the helper.
type Job struct {
	Namespace  string
	Nodes      []string
	Node       int   // this node's index in Nodes
	NodeOfRank []int // for each task of the step
	AppOfRank  []int // the number of each task's program; nil if all run the same
	Directory  string
	AsRoot     bool // the tasks are in a container where they see themselves as root, and say so to the library
}

// Kind says what a Message means.
type Kind string

// The keeper answers each message but Abort with one of the same kind, and those of one kind in order. A helper may be of a
// later release than its keeper, so these keep their meaning.
const (
	// Connected says that the task Rank has begun to use PMIx.
	Connected Kind = "connected"
	// Finalized says that it has finished in good order.
	Finalized Kind = "finalized"
	// Fence has this node's Data, and its answer that of all nodes.
	Fence Kind = "fence"
	// Abort says that the task Rank wants the step ended with Status. Data is its explanation.
	Abort Kind = "abort"
)

// Message is a request of the helper's, or the keeper's answer.
type Message struct {
	Kind   Kind
	Rank   int    `json:",omitempty"`
	Status int    `json:",omitempty"`
	Data   []byte `json:",omitempty"`
}

// Control is one end of the connection between the keeper and the helper. It carries a line of JSON for each value.
type Control struct {
	lines *bufio.Scanner

	mu  sync.Mutex
	out *json.Encoder
}

// NewControl returns a Control that receives no line longer than limit.
func NewControl(conn io.ReadWriter, limit int) *Control {
	lines := bufio.NewScanner(conn)
	lines.Buffer(nil, limit)
	return &Control{lines: lines, out: json.NewEncoder(conn)}
}

// Send is safe for concurrent use.
func (c *Control) Send(value any) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.out.Encode(value)
}

// Receive returns io.EOF once the other end has hung up.
func (c *Control) Receive(value any) error {
	if !c.lines.Scan() {
		return cmp.Or(c.lines.Err(), io.EOF)
	}
	return json.Unmarshal(c.lines.Bytes(), value)
}
