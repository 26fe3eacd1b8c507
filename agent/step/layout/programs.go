package layout

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc/peer"
)

// Programs says what each of a step's tasks runs.
type Programs struct {
	tasks *peer.Tasks
	// AppOfRank has, for each rank, the index of its program among the step's. It is nil if all run the same command.
	AppOfRank []int
	offsets   []int
}

// ProgramsOf checks the command or the programs that a client has sent for a step of so many tasks.
func ProgramsOf(tasks *peer.Tasks, size int) (*Programs, error) {
	p := &Programs{tasks: tasks}
	if len(tasks.GetPrograms()) == 0 {
		if len(tasks.GetCommand()) == 0 {
			return nil, errors.New("the step has no command")
		}
		return p, nil
	}
	p.AppOfRank, p.offsets = slices.Repeat([]int{-1}, size), make([]int, size)
	allowed := 2 * size // Each rank is named once, and once more by a last program for all the others.
	for app, program := range tasks.GetPrograms() {
		if len(program.GetCommand()) == 0 || len(program.GetRanks()) == 0 {
			return nil, fmt.Errorf("the step's program %d has no command or no ranks", app)
		}
		offset := 0
		for _, ranks := range program.GetRanks() {
			first, last := int(ranks.GetFirst()), int(ranks.GetLast())
			allowed -= last - first + 1
			if first > last || last >= size || ranks.GetStep() > 1 || allowed < 0 {
				return nil, fmt.Errorf("the ranks of the step's program %d are repeated or out of range", app)
			}
			for rank := first; rank <= last; rank, offset = rank+1, offset+1 {
				if p.AppOfRank[rank] < 0 {
					p.AppOfRank[rank], p.offsets[rank] = app, offset
				}
			}
		}
	}
	if rank := slices.Index(p.AppOfRank, -1); rank >= 0 {
		return nil, fmt.Errorf("the step has no program for task %d", rank)
	}
	return p, nil
}

// Command returns a task's program and its arguments.
func (p *Programs) Command(rank uint32) (command []string) {
	words, filler := p.tasks.GetCommand(), strings.NewReplacer()
	if p.AppOfRank != nil {
		words = p.tasks.GetPrograms()[p.AppOfRank[rank]].GetCommand()
		filler = strings.NewReplacer("%%", "%", "%t", strconv.Itoa(int(rank)), "%o", strconv.Itoa(p.offsets[rank]))
	}
	for _, word := range words {
		command = append(command, filler.Replace(string(word)))
	}
	return command
}
