package fsm

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"
)

// randomHooks turns the controller's programs on or off, or reports on the runs that are due.
func randomHooks(t *rapid.T, s *State) *Command {
	var reports []*HookReport
	for _, job := range slices.AppendSeq(slices.Collect(s.DuePrologs()), s.DueEpilogs()) {
		reports = append(reports, &HookReport{Id: job.AttemptID(), Epilog: job.AwaitsEpilog() != sometimes(t, 8), Failure: pick(t, "", "", "no luck")})
	}
	if len(reports) > 0 {
		return &Command{Op: &Command_ReportHooks{&ReportHooks{Reports: reports}}}
	}
	config := proto.CloneOf(s.Config())
	config.ControllerProlog, config.ControllerEpilog = pick(t, "", "/before"), pick(t, "", "/after")
	return &Command{Op: &Command_SetConfig{&SetConfig{Config: config}}}
}
