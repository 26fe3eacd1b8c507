package srun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/cmd/internal/slurm/joboptions"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/peer"
)

// hub runs one step that has been laid out. Only the goroutine that calls run uses its fields, except for the printers
// and the channels.
type hub struct {
	*command
	job            allocation.Job
	name           string // as in 12.0
	tasks          *peer.Tasks
	nodes          []*channel
	stdout, stderr *printer
	terminal       *terminal // nil without --pty

	result        *peer.StepResult
	exits         exits
	placements    []*rpc.TaskPlacement
	puts          []byte           // of the nodes that wait at a fence
	fenced        map[string]bool  // those nodes
	departed      []string         // the nodes whose tasks have all ended
	waitExpired   <-chan time.Time // for --wait
	exited        int              // how many tasks have
	lastInterrupt time.Time
	interrupted   bool
	warned        bool // the tasks have had the signal for a stall
	ending        bool // the tasks have been told to end
	killed        bool
	failed        bool // srun has killed the step for a cause of its own
	abandon       context.CancelFunc
}

// An event is a node's response that is not output, a failure to print its output, or the end of its channel.
type event struct {
	node     *channel
	response *peer.RunResponse
	over     bool
	err      error
}

func (s *command) newHub(job allocation.Job, layout *peer.Layout) (*hub, error) {
	if err := s.checkRunsContainers(layout); err != nil {
		return nil, err
	}
	h := &hub{
		command: s, job: job, name: fmt.Sprintf("%d.%d", job.ID, layout.GetStep()), tasks: s.tasks(layout),
		result: &peer.StepResult{Exit: &peer.Exit{}}, fenced: map[string]bool{},
	}
	if !joboptions.Gives(s.uses, "kill-on-bad-exit") {
		h.killOnBadExit = layout.GetKillOnBadExit()
	}
	if !joboptions.Gives(s.uses, "wait") {
		h.wait = layout.GetWaitTime().AsDuration()
	}
	for _, placement := range layout.GetNodes() {
		h.nodes = append(h.nodes, newChannel(placement))
	}
	if err := h.routeInput(); err != nil {
		return nil, err
	}
	if err := h.routeOutput(); err != nil {
		return nil, err
	}
	if s.pty {
		var err error
		h.terminal, err = takeTerminal()
		if err != nil {
			return nil, err
		}
		h.tasks.Terminal = h.terminal.size()
	}
	return h, nil
}

// run starts the tasks, and returns when every node is done or lost.
func (h *hub) run(ctx context.Context, claim *stepClaim) *peer.StepResult {
	ctx, h.abandon = context.WithCancel(ctx)
	defer h.abandon()
	defer h.terminal.restore()
	signal.Notify(h.signals, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH)
	h.reportLaunch()
	events := make(chan event)
	for _, node := range h.nodes {
		go h.serveNode(ctx, node, events)
	}
	go h.forwardInput()
	go h.reportActivity(ctx, claim)

	news := claim.Responses
	for running := len(h.nodes); running > 0; {
		select {
		case e := <-events:
			h.onEvent(e)
			if e.over {
				running--
			}
		case response, open := <-news:
			if !open {
				news = nil
			}
			h.onNews(response)
		case received := <-h.signals:
			h.onSignal(received)
		case <-h.exits.due:
			h.reportExits()
		case <-h.waitExpired:
			h.errorf("First task exited %v ago", h.wait)
			h.terminate()
		case <-ctx.Done():
			running = 0
		}
	}
	h.reportExits()
	return h.result
}

// serveNode prints one node's output, and sends its other responses as events.
func (h *hub) serveNode(ctx context.Context, node *channel, events chan<- event) {
	tell := func(e event) {
		e.node = node
		select {
		case events <- e:
		case <-ctx.Done():
		}
	}
	printed := func(err error) {
		if err != nil {
			tell(event{err: err})
		}
	}
	flush := func(ranks ...uint32) {
		for _, rank := range ranks {
			// Both streams are flushed, and only the first failure is reported.
			outErr := h.stdout.flush(rank)
			errErr := h.stderr.flush(rank)
			if outErr != nil {
				printed(outErr)
			} else {
				printed(errErr)
			}
		}
	}
	lost := node.run(ctx, h.job, h.tasksOn(node.placement.GetNode()), func(response *peer.RunResponse) {
		rank := response.GetRank()
		switch {
		case len(response.GetOutput()) > 0:
			printed(h.stdout.print(rank, response.GetOutput()))
		case len(response.GetErrorOutput()) > 0:
			printed(h.stderr.print(rank, response.GetErrorOutput()))
		case response.GetExit() != nil:
			flush(rank)
			fallthrough
		default:
			tell(event{response: response})
		}
	})
	flush(node.placement.GetRanks()...)
	tell(event{over: true, err: lost})
}

func (h *hub) onEvent(e event) {
	node, response := e.node.placement.GetNode(), e.response
	switch {
	case e.over && e.err != nil:
		h.onLoss(node, e.err)
	case e.err != nil:
		h.errorf("%v", e.err)
		h.fail(&peer.Exit{Code: 1})
	case response.GetExit() != nil:
		h.onExit(node, response.GetRank(), response.GetExit())
	case response.GetAbort() != nil && !h.killed:
		h.errorf("%s: task %d: Aborted the step with exit code %d", node, response.GetRank(), allocation.Status(response.GetAbort()))
		h.fail(response.GetAbort())
	case response.GetFence() != nil:
		h.onFence(e.node, response.GetFence())
	case response.GetStarted() > 0:
		h.verbosef("Node %s, %d tasks started", node, response.GetStarted())
	case response.GetNotice() != "":
		h.say(response.GetNotice())
	case response.GetDone() != nil:
		done := response.GetDone()
		h.result.Outcome = joinOutcomes(h.result.Outcome, done.GetOutcome())
		h.result.Usage = append(h.result.Usage, done.GetUsage())
		h.placements = append(h.placements, done.GetTasks()...)
		if done.GetOutcome() == rpc.JobState_JOB_STATE_OUT_OF_MEMORY {
			h.errorf("%s: Out Of Memory", node)
		}
		if done.GetHostOutOfMemory() {
			h.result.NodeOutOfMemory = node
		}
		h.departed = append(h.departed, node)
		h.checkFence()
	}
}

// onLoss ends a step that has lost a node. With --no-kill its other tasks go on, unless they come to wait for the lost ones.
func (h *hub) onLoss(node string, cause error) {
	h.errorf("%s is lost to StepId=%s: %s", node, h.name, status.Convert(cause).Message())
	h.result.Outcome = cmp.Or(h.result.Outcome, rpc.JobState_JOB_STATE_NODE_FAIL)
	// A node that refuses the step is not lost to the job.
	if failed := client.Unreachable(cause) || status.Code(cause) == codes.NotFound || errors.Is(cause, errGivenUp); failed && h.variablesOfJob() != nil {
		h.result.LostNode = cmp.Or(h.result.LostNode, node)
	}
	switch {
	case h.request.Spec.GetNoKill():
		h.departed = append(h.departed, node)
		h.checkFence()
	case !errors.Is(cause, errGivenUp):
		h.fail(&peer.Exit{Code: 1})
	case !h.failed: // The whole job may be stopping, and then its tasks are due their time to end.
		h.result.Exit, h.failed = &peer.Exit{Code: 1}, true
		h.terminate()
	}
}

// joinOutcomes returns a step's outcome after one more node's. The first counts, except that CANCELLED gives way, since
// srun cancels the tasks on other nodes for what has happened on one.
func joinOutcomes(soFar, next rpc.JobState) rpc.JobState {
	if soFar == rpc.JobState_JOB_STATE_CANCELLED {
		return cmp.Or(next, soFar)
	}
	return cmp.Or(soFar, next)
}

func (h *hub) onExit(node string, rank uint32, exit *peer.Exit) {
	h.exited++
	if h.wait > 0 && h.exited == 1 {
		h.waitExpired = time.After(h.wait)
	}
	if h.waitExpired != nil && h.exited == h.size() { // Their epilogs may go on, but there is no task left to end.
		h.waitExpired = nil
	}
	if allocation.Status(exit) != 0 || h.verbosity > 0 {
		h.exits.add(node, rank, exit)
	}
	if allocation.Status(exit) == 0 {
		return
	}
	if allocation.Status(exit) > allocation.Status(h.result.Exit) && !h.failed {
		h.result.Exit = exit
	}
	if h.killOnBadExit {
		h.terminate()
	}
}

// onFence lets every node through once the last has arrived.
func (h *hub) onFence(from *channel, arrival *peer.Fence) {
	if len(h.puts)+len(arrival.GetPuts()) > peer.MaxFence {
		h.errorf("StepId=%s has put more than %d MiB for one fence of PMI", h.name, peer.MaxFence>>20)
		h.fail(&peer.Exit{Code: 1})
		return
	}
	h.puts = append(h.puts, arrival.GetPuts()...)
	h.fenced[from.placement.GetNode()], from.joinsPieces = true, arrival.GetJoinsPieces()
	if len(h.fenced) < len(h.nodes) {
		h.checkFence()
		return
	}
	pieces := peer.SplitFence(h.puts)
	for _, node := range h.nodes {
		if !node.joinsPieces {
			h.postWholeFence(node)
			continue
		}
		for _, piece := range pieces {
			node.post(&peer.RunRequest{Fence: piece})
		}
	}
	h.puts = nil
	clear(h.fenced)
}

// checkFence kills the step if some tasks wait at a fence for others that have ended.
func (h *hub) checkFence() {
	outcome := h.result.Outcome
	if len(h.fenced) == 0 || h.ending || outcome == rpc.JobState_JOB_STATE_CANCELLED || outcome == rpc.JobState_JOB_STATE_TIMEOUT {
		return
	}
	absent := slices.IndexFunc(h.departed, func(node string) bool { return !h.fenced[node] })
	if absent < 0 {
		return
	}
	h.reportExits()
	h.errorf("The tasks on %s have ended, and the others of StepId=%s wait for them in MPI", h.departed[absent], h.name)
	if allocation.Status(h.result.Exit) == 0 {
		h.result.Exit = &peer.Exit{Code: 1}
	}
	h.fail(h.result.Exit)
}

func (h *hub) broadcast(request *peer.RunRequest) {
	for _, node := range h.nodes {
		node.post(request)
	}
}

// terminate asks the tasks to end. The nodes kill any that remain after kill_wait.
func (h *hub) terminate() {
	if !h.ending {
		h.ending = true
		h.reportExits()
		h.say("srun: Terminating StepId=" + h.name)
		h.broadcast(&peer.RunRequest{Terminate: true})
	}
}

func (h *hub) kill() {
	h.ending, h.killed = true, true
	h.broadcast(&peer.RunRequest{Signal: uint32(syscall.SIGKILL)})
}

// fail kills the step. The step's exit status is that of the first failure, not that of the tasks which are then
// killed.
func (h *hub) fail(cause *peer.Exit) {
	if !h.failed {
		h.result.Exit, h.failed = cause, true
		h.kill()
	}
}

func (h *hub) errorf(format string, args ...any) {
	h.say("srun: error: " + fmt.Sprintf(format, args...))
}

func (h *hub) say(line string) {
	h.Say(line)
	h.terminal.endLine()
}
