package access

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

const (
	// label is a job's id, with its tasks and their throttle.
	label     = `\d+(?:_\d+|_\[[^\]]*\])?`
	hiddenJob = "a hidden job"
)

var (
	labels = regexp.MustCompile(label)
	// mention is one or more jobs, with how many more the list leaves out and any particulars that follow.
	mention = regexp.MustCompile(`\b([Jj]obs? |the first is |one is )(` + label + `(?:(?:, | and )` + label + `)*)( more\b)?`)
	// rival is a job that is ahead in the queue, with its owner.
	rival = regexp.MustCompile(`\b(` + label + `) \([^ ,()]+, (\w)`)
	// deaths is the reason for draining a node, with the jobs and users that are the evidence.
	deaths = regexp.MustCompile(`(Jobs die at once: \d+ in a row) .*`)
	// reserved is a reservation, perhaps with whom it is for and then the first word of its period.
	reserved = regexp.MustCompile(`\b[Rr]eservation ([^\s,]+)(?:, for .*?, (from|until)\b)?`)
)

// Redact takes the jobs and reservations that the caller may not see out of a text of the cluster's own. If the text
// is about a job, that is given too.
func (r *Rights) Redact(view *fsm.State, about *fsm.Job, text string) string {
	if text != "" && r.Hides(Jobs) {
		text = redactJobs(text, func(name string) bool { return r.seesLabel(view, about, name) })
	}
	if text != "" && r.Hides(Reservations) {
		text = redactReservations(text, func(name string) bool {
			return r.hidesReservation(view, name) && (about == nil || about.Shape.Resources.GetReservation() != name)
		})
	}
	return text
}

// RedactAll is Redact for each of some sentences, which it changes in place.
func (r *Rights) RedactAll(view *fsm.State, about *fsm.Job, sentences []string) {
	for i, text := range sentences {
		sentences[i] = r.Redact(view, about, text)
	}
}

func (r *Rights) hidesReservation(view *fsm.State, name string) bool {
	reservation := view.Reservation(name)
	return reservation != nil && !r.SeesReservation(reservation)
}

func redactReservations(text string, hidden func(name string) bool) string {
	return reserved.ReplaceAllStringFunc(text, func(found string) string {
		parts := reserved.FindStringSubmatch(found)
		switch name := strings.TrimRight(parts[1], ".:;)"); {
		case !hidden(name) && !hidden(parts[1]):
			return found
		case parts[2] != "":
			return "a hidden reservation, " + parts[2]
		case hidden(parts[1]):
			return "a hidden reservation"
		default:
			return "a hidden reservation" + parts[1][len(name):]
		}
	})
}

func redactJobs(text string, visible func(label string) bool) string {
	text = deaths.ReplaceAllString(text, "$1")
	text = rival.ReplaceAllStringFunc(text, func(found string) string {
		if parts := rival.FindStringSubmatch(found); !visible(parts[1]) {
			return hiddenJob + " (" + parts[2]
		}
		return found
	})
	return redactMentions(text, visible)
}

// redactMentions counts the hidden jobs of each list instead of naming them. A colon after one begins its particulars,
// such as what its prolog printed, so the text ends there.
func redactMentions(text string, visible func(label string) bool) string {
	var out strings.Builder
	anyHidden := false
	for {
		at := mention.FindStringSubmatchIndex(text)
		between := text
		if at != nil {
			between = text[:at[0]]
		}
		if before, _, cut := strings.Cut(between, ": "); cut && anyHidden {
			return out.String() + before + text[len(strings.TrimSuffix(text, ".")):]
		}
		out.WriteString(between)
		if at == nil {
			return out.String()
		}
		lead, names, more := text[at[2]:at[3]], labels.FindAllString(text[at[4]:at[5]], -1), 0
		if at[6] >= 0 {
			more, _ = strconv.Atoi(names[len(names)-1]) // it is digits
			names = names[:len(names)-1]
		}
		if shown := keep(names, visible); len(shown) == len(names) {
			out.WriteString(text[at[0]:at[1]])
		} else {
			anyHidden = true
			out.WriteString(describeJobs(lead, shown, len(names)-len(shown), more))
		}
		text = text[at[1]:]
	}
}

// describeJobs words a list of which some are hidden. The lead is the words that came before it.
func describeJobs(lead string, shown []string, hidden, more int) string {
	words := hiddenJob
	switch {
	case len(shown) > 0:
		return fmt.Sprintf("%s%s and %d more", lead, strings.Join(shown, ", "), hidden+more)
	case more > 0:
		words = fmt.Sprint(hidden+more, " jobs")
	case hidden > 1:
		words = fmt.Sprint(hidden, " hidden jobs")
	}
	switch lead[0] {
	case 'J':
		return strings.ToUpper(words[:1]) + words[1:]
	case 'j':
		return words
	default:
		return lead + words
	}
}

// seesLabel reports whether a text may name a job. One that has left the state stays only if the job that the text is
// about is that one, or depends on it.
func (r *Rights) seesLabel(view *fsm.State, about *fsm.Job, name string) bool {
	digits, _, _ := strings.Cut(name, "_")
	id, _ := strconv.ParseUint(digits, 10, 64) // one that is too large names no job
	if about != nil {
		named := func(condition *rpc.Dependency) bool { return condition.JobId == id }
		if id == about.Id || id == about.ArrayId || slices.ContainsFunc(about.Dependencies().GetConditions(), named) {
			return true
		}
	}
	for match := range view.Select(&rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: id}}}, 0) {
		return r.concerns(match.Job)
	}
	return false
}

// RedactJob takes what the caller may not see out of the description of a visible job. It changes nothing that
// the description shares with the state.
func (r *Rights) RedactJob(view *fsm.State, job *fsm.Job, out *rpc.Job) {
	if len(r.private) == 0 {
		return
	}
	out.ReasonDetail, out.Attempts = r.Redact(view, job, out.ReasonDetail), r.RedactAttempts(view, job, out.Attempts)
	if job.State == rpc.JobState_JOB_STATE_PENDING && !r.SeesWhy(job) {
		out.ReasonDetail = ""
	}
	out.Events = slices.Clone(out.Events)
	for i, event := range out.Events {
		out.Events[i] = table.Edit(event)
		out.Events[i].Detail = r.Redact(view, job, event.Detail)
	}
}

// RedactAttempts is RedactJob for some of a job's attempts.
func (r *Rights) RedactAttempts(view *fsm.State, job *fsm.Job, attempts []*rpc.Attempt) []*rpc.Attempt {
	if !r.Hides(Jobs, Usage) {
		return attempts
	}
	shown := make([]*rpc.Attempt, len(attempts))
	for i, attempt := range attempts {
		shown[i] = table.Edit(attempt)
		shown[i].Detail = r.Redact(view, job, attempt.Detail)
		if !r.SeesRecord(job) {
			shown[i].Usage = nil
		}
	}
	return shown
}

// RedactNode takes what the caller may not see out of the description of a visible node.
func (r *Rights) RedactNode(view *fsm.State, node *rpc.Node) {
	node.Drain, node.Down = r.RedactMark(view, node.Drain), r.RedactMark(view, node.Down)
	if node.Power.GetRequestedBy() != nil {
		node.Power = table.Edit(node.Power)
		node.Power.RequestedBy = r.RedactMark(view, node.Power.RequestedBy)
	}
	if r.Hides(Reservations) && r.hidesReservation(view, node.Reservation) {
		node.Reservation = hiddenName
	}
	if r.Hides(Partitions) {
		node.Partitions = nil
	}
}

// RedactNodeExplanation does the same for why a node is not full.
func (r *Rights) RedactNodeExplanation(view *fsm.State, e *rpc.NodeExplanation) {
	r.RedactAll(view, nil, e.Sentences)
	if job := view.Job(e.ReservedFor); job != nil && !r.SeesJob(job) {
		e.ReservedFor = 0
	}
}

// RedactMark is Redact for the reason why a node is out of service, which may be nil.
func (r *Rights) RedactMark(view *fsm.State, mark *rpc.NodeMark) *rpc.NodeMark {
	if mark == nil || !r.Hides(Jobs) {
		return mark
	}
	shown := table.Edit(mark)
	shown.Reason = r.Redact(view, nil, mark.Reason)
	return shown
}

// RedactEvent is Redact for a visible event, which it changes in place.
func (r *Rights) RedactEvent(view *fsm.State, event *rpc.Event) {
	if job := event.GetJob(); job != nil {
		job.Detail = r.Redact(view, view.Job(job.JobId), job.Detail)
	}
	if node := event.GetNode(); node != nil {
		node.Drain, node.Down = r.RedactMark(view, node.Drain), r.RedactMark(view, node.Down)
	}
}
