package rpc

// CronDisabled is put before the lines of a crontab entry whose run has been cancelled.
const CronDisabled = "#DISABLED: "

// Line returns the number of the entry's own line, or zero if it has none.
func (e *CronEntry) Line() uint32 {
	lines := e.GetLines()
	if len(lines) == 0 {
		return 0
	}
	return lines[len(lines)-1]
}

// Blame returns a copy of a refusal whose message names the entry's line.
func (e *CronEntry) Blame(f *Failure) *Failure {
	return f.Problem.Refuse(f.Field, "line %d: %s", e.Line(), f.Message)
}

// AllowsScrontab reports whether users may have tables of recurring jobs.
func (c *Config) AllowsScrontab() bool { return c == nil || c.Scrontab == nil || *c.Scrontab }
