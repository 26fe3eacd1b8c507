package members

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/program"
	"github.com/quorate/quorate/server/replica"
)

// programsTimeout is how long a controller has to look for programs.
const programsTimeout = 2 * time.Second

// ProgramProblems is what is wrong with some programs on one controller.
type ProgramProblems struct {
	Controller string
	Problems   []string // one for each program, and "" for one that it could run
}

// CheckPrograms asks every member whether it could run some programs.
func (g *Group) CheckPrograms(ctx context.Context, paths []string) []ProgramProblems {
	ctx, cancel := context.WithTimeout(ctx, programsTimeout)
	defer cancel()
	members := g.replica.Members()
	found := make([]ProgramProblems, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		asking.Go(func() {
			problems, err := g.programsOf(ctx, member, paths)
			for len(problems) < len(paths) {
				problems = append(problems, "the controller could not be asked: "+status.Convert(err).Message())
			}
			found[i] = ProgramProblems{member.Name, problems}
		})
	}
	asking.Wait()
	return found
}

func (g *Group) programsOf(ctx context.Context, member replica.Member, paths []string) ([]string, error) {
	if member.ID == g.replica.ID() {
		return CheckOwnPrograms(paths), nil
	}
	other, err := g.client(member)
	if err != nil {
		return nil, err
	}
	reply, err := other.CheckPrograms(ctx, &peer.CheckProgramsRequest{Paths: paths})
	return reply.GetProblems(), err
}

// CheckOwnPrograms returns what is wrong with each program on this controller.
func CheckOwnPrograms(paths []string) (problems []string) {
	for _, path := range paths {
		problems = append(problems, program.Check(path))
	}
	return problems
}
