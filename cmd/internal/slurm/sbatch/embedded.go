package sbatch

import (
	"context"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/request"
)

// Submission is one run of sbatch by a server, on an embedded console. The server sets options, and then submits.
type Submission struct {
	// Options are those of sbatch.
	Options getopt.Table
	command *command
}

// NewSubmission returns a submission with every default.
func NewSubmission(c *console.Console) *Submission {
	s := newCommand(c)
	return &Submission{Options: s.describe(c).Options, command: s}
}

// DirectiveLines returns the numbers of a script's lines from which sbatch would take options.
func DirectiveLines(text []byte) []int {
	h := readHeader(string(text))
	var numbers []int
	for _, d := range append(h.own, h.foreign...) {
		numbers = append(numbers, d.number)
	}
	return numbers
}

// Submit checks a script as sbatch does, and queues it with the options that have been set. It does not read the script's
// directives. The request id may be empty.
func (b *Submission) Submit(ctx context.Context, given request.Script, requestID string) (uint64, error) {
	s, loaded := b.command, &script{source: "the script", text: given.Text}
	if err := s.check(loaded); err != nil {
		return 0, err
	}
	s.job.Options.Script = request.Script{Text: loaded.text, Path: given.Path, Arguments: given.Arguments}
	s.job.Options.DefaultName, s.quiet = "sbatch", true
	submission, err := s.job.Build()
	if err != nil {
		return 0, err
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return 0, err
	}
	submission.RequestId = requestID
	return s.submit(ctx, cluster, submission)
}
