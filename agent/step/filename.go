package step

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc/peer"
)

const (
	widestNumber = 10
	noIndex      = 4294967294 // what %a gives outside an array
)

// Task is one process that the node starts: a step's task or, without a layout, the job's script.
type Task struct {
	Job    uint64
	Launch *peer.Launch
	Node   string

	Layout    *peer.Layout
	NodeIndex int // among the layout's nodes
	Local     int // among that node's tasks
}

func (t Task) placement() *peer.Placement { return t.Layout.GetNodes()[t.NodeIndex] }

// Rank returns the task's number in its step.
func (t Task) Rank() uint32 {
	if t.Layout == nil {
		return 0
	}
	return t.placement().GetRanks()[t.Local]
}

// Path returns the file that a pattern names. It does not clean the result: after a symbolic link, ".."
// is for the kernel to resolve.
func (t Task) Path(dir []byte, pattern string) string {
	name := t.expand(pattern)
	if !filepath.IsAbs(name) {
		name = string(dir) + "/" + name
	}
	return name
}

var filePattern = regexp.MustCompile(`%%|%[0-9]*[A-Za-z]`)

// expand fills in patterns as sbatch(1) and srun(1) describe them. A backslash anywhere turns them off.
func (t Task) expand(pattern string) string {
	if strings.Contains(pattern, `\`) {
		return strings.ReplaceAll(pattern, `\`, "")
	}
	return filePattern.ReplaceAllStringFunc(pattern, func(match string) string {
		width, _ := strconv.Atoi(match[1 : len(match)-1])
		padded := func(number uint64) string { return fmt.Sprintf("%0*d", min(width, widestNumber), number) }
		switch letter := match[len(match)-1]; {
		case letter == '%':
			return "%"
		case letter == 'J' && t.Layout != nil:
			return fmt.Sprintf("%s.%d", padded(t.Job), t.Layout.GetStep())
		case letter == 'j' || letter == 'J':
			return padded(t.Job)
		case letter == 's' && t.Layout != nil:
			return padded(uint64(t.Layout.GetStep()))
		case letter == 's':
			return "batch"
		case letter == 'A':
			return padded(cmp.Or(t.Launch.GetArray().GetJobId(), t.Job))
		case letter == 'a' && t.Launch.GetArray() != nil:
			return padded(uint64(ArrayIndex(t.Launch)))
		case letter == 'a':
			return padded(noIndex)
		case letter == 'n':
			return padded(uint64(t.NodeIndex))
		case letter == 't':
			return padded(uint64(t.Rank()))
		case letter == 'N':
			return t.Node
		case letter == 'u':
			return t.Launch.GetOwner().GetName()
		case letter == 'x':
			return t.Launch.GetSpec().GetName()
		default:
			return match
		}
	})
}

// ArrayIndex returns the index of a job that is part of an array.
func ArrayIndex(launch *peer.Launch) uint32 {
	if tasks := launch.GetArray().GetTasks(); len(tasks) > 0 {
		return tasks[0].GetFirst()
	}
	return 0
}
