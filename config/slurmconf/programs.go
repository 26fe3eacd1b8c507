package slurmconf

import (
	"cmp"
	"strings"

	"github.com/quorate/quorate/config/glob"
)

// pathOf takes a setting that names a program, or returns nil. Only a node's prolog and epilog may be patterns.
func (m *importer) pathOf(key, slurmKey string) *setting {
	s := m.global.take(slurmKey)
	switch {
	case s.text() == "":
		return nil
	case s.value[0] != '/':
		m.note(s, Dropped, "%s must be an absolute path", key)
		return nil
	case glob.IsPattern(s.value) && key != "prolog" && key != "epilog":
		m.note(s, Dropped, "%s is the path of one program", key)
		return nil
	}
	return s
}

func (m *importer) program(key, slurmKey string) *setting {
	s := m.pathOf(key, slurmKey)
	m.set(s, text(key, s.text()))
	return s
}

func (m *importer) programs() {
	m.hooks()
	m.prologFlags()
	m.stepDefaults()
	if interval := m.global.take("HealthCheckInterval"); m.number(interval) > 0 {
		m.note(m.program("health_check", "HealthCheckProgram"), Changed, "a failing exit status drains the node; Slurm ignores it")
		m.set(interval, m.seconds("health_check_interval", interval))
	} else {
		m.note(m.global["healthcheckprogram"], Unneeded, "without a HealthCheckInterval, Slurm never ran it")
	}
	m.program("reboot_program", "RebootProgram")
	if s := m.global.take("ResumeTimeout"); m.number(s) > 0 {
		m.set(s, m.seconds("reboot_timeout", s))
	} else {
		m.note(s, Dropped, "reboot_timeout cannot be zero, so it keeps its default")
	}
	m.note(m.program("mail_program", "MailProg"), Changed, "it must exist on every controller, and gets the text on standard input")
}

// hooks converts the programs that run before and after each job, on its nodes and on the controller.
func (m *importer) hooks() {
	for _, kind := range []string{"prolog", "epilog"} {
		onNodes, onLeader := m.program(kind, kind), m.program("controller_"+kind, kind+"slurmctld")
		m.note(onLeader, Changed, "it must exist on every controller, runs as the controller's user, and gets no text that a user chose, such as SLURM_JOB_NAME")
		if kind == "prolog" {
			m.note(onNodes, Changed, "one failure requeues the job but does not drain the node; blame.first_prolog_failure does as Slurm does")
		}
		m.program("task_"+kind, "task"+kind)
		key := kind + "_timeout"
		if timeout := m.global.take(kind+"timeout", "PrologEpilogTimeout"); m.number(timeout) > 0 {
			m.set(timeout, m.seconds(key, timeout))
		} else {
			m.note(cmp.Or(timeout, onNodes, onLeader), Changed, "it may not run for ever, only for %s", key)
		}
	}
}

// stepDefaults converts what srun does when a task ends.
func (m *importer) stepDefaults() {
	if s := m.global["killonbadexit"]; s != nil && m.truth(s) {
		m.set(m.global.take("KillOnBadExit"), onlyIf("kill_on_bad_exit", true))
	}
	if s := m.global["waittime"]; m.number(s) > 0 {
		m.set(m.global.take("WaitTime"), m.seconds("wait_time", s))
	}
}

func (m *importer) prologFlags() {
	s := m.global.take("PrologFlags")
	for _, flag := range s.items() {
		switch strings.ToLower(flag) {
		case "alloc", "deferbatch":
			m.note(s, Unneeded, "%s: the prolog always runs on each of a job's nodes before the job", flag)
		case "forcerequeueonfail":
			m.note(s, Unneeded, "%s: a job whose prolog fails is always requeued", flag)
		case "contain":
			m.note(s, Unneeded, "%s: a job has a place on each of its nodes from its start; put quorate admit-ssh where pam_slurm_adopt was", flag)
		case "serial":
			m.note(s, Dropped, "%s: the prologs and epilogs of different jobs may run at once; have them take a lock with flock", flag)
		case "x11":
			m.note(s, Unneeded, "%s: srun and salloc always take --x11", flag)
		default:
			m.note(s, Dropped, "%.40s has no counterpart", flag)
		}
	}
}
