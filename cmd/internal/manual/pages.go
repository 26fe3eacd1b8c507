package manual

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/slurm"
	"github.com/quorate/quorate/rpc/release"
)

// page is a man page in roff. A heading is written only once something follows it.
type page struct {
	strings.Builder
	heading string
}

var roff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "^", `\(ha`, "~", `\(ti`, "\n.", "\n\\&.")

func escape(text string) string { return roff.Replace("\n" + text)[1:] }

func newPage(name, summary string) *page {
	p := new(page)
	fmt.Fprintf(p, ".TH %s 1 \"\" \"Quorate %s\" \"Quorate Manual\"\n.nh\n.ad l\n", escape(strings.ToUpper(name)), escape(release.Version))
	summary, _, _ = strings.Cut(summary, ". ")
	p.section("NAME").write(escape(name + " - " + strings.TrimSuffix(summary, ".")))
	return p
}

func (p *page) section(heading string) *page {
	p.heading = heading
	return p
}

func (p *page) write(lines ...string) {
	if p.heading != "" {
		fmt.Fprintln(p, ".SH", escape(strings.ToUpper(p.heading)))
		p.heading = ""
	}
	for _, line := range lines {
		fmt.Fprintln(p, line)
	}
}

// prose writes paragraphs, and keeps the lines of any that is indented.
func (p *page) prose(text string) {
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		if strings.HasPrefix(paragraph, " ") || strings.Contains(paragraph, "\n ") {
			p.write(".PP", ".nf", escape(paragraph), ".fi")
		} else if paragraph != "" {
			p.write(".PP", escape(paragraph))
		}
	}
}

func (p *page) term(term, meaning string) {
	p.write(".TP", `\fB`+escape(term)+`\fR`, cmp.Or(escape(meaning), `\&`))
}

func (p *page) seeAlso(names ...string) string {
	p.section("SEE ALSO")
	for _, name := range names {
		p.write(`\fB` + escape(name) + `\fR(1),`)
	}
	p.write(escape("and the manual in /usr/share/doc/quorate."))
	return p.String()
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func members(cmd *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(cmd.Commands()), func(member *cobra.Command) bool { return !member.IsAvailableCommand() })
}

func commandPage(cmd *cobra.Command) string {
	p := newPage(pageName(cmd), cmd.Short)
	usage := cmd.UseLine()
	if cmd.HasAvailableSubCommands() {
		usage = cmd.CommandPath() + " COMMAND"
	}
	p.section("SYNOPSIS").prose(usage)
	p.section("DESCRIPTION").prose(cmp.Or(cmd.Long, cmd.Short+"."))
	p.section("COMMANDS")
	for _, member := range members(cmd) {
		p.term(pageName(member)+"(1)", member.Short)
	}
	p.section("OPTIONS")
	cmd.LocalFlags().VisitAll(p.flag)
	cmd.InheritedFlags().VisitAll(p.flag)
	p.section("EXAMPLES").prose(cmd.Example)
	if cmd.HasParent() {
		return p.seeAlso(pageName(cmd.Parent()))
	}
	return p.seeAlso("quorate-slurm")
}

func (p *page) flag(flag *pflag.Flag) {
	if flag.Hidden {
		return
	}
	value, help := pflag.UnquoteUsage(flag)
	term := strings.TrimSpace("--" + flag.Name + " " + value)
	if flag.Shorthand != "" {
		term = "-" + flag.Shorthand + ", " + term
	}
	if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
		help += " (default: " + flag.DefValue + ")"
	}
	p.term(term, help)
}

func slurmProgramPage() string {
	p := newPage("quorate-slurm", "Slurm's commands for a Quorate cluster")
	p.section("SYNOPSIS").prose("quorate-slurm COMMAND [ARGUMENTS...]")
	p.section("DESCRIPTION").prose(`It acts as the command that it is linked as, or else as the one that its first argument names.
The package quorate-slurm-commands holds the links and a page for each. Without that, see quorate links and COMMAND --help.`)
	p.section("COMMANDS")
	for _, name := range slurm.Commands() {
		p.term(name, slurm.Describe(name).Summary)
	}
	return p.seeAlso("quorate", "quorate-links")
}

func missingPage(command slurm.MissingCommand) string {
	p := newPage(command.Name, "A command of Slurm's that Quorate does not have")
	p.section("DESCRIPTION").prose(command.Refusal() + " " + command.Instead)
	return p.seeAlso("quorate-slurm")
}

func slurmPage(name string, command console.Command) string {
	p := newPage(name, command.Summary)
	p.section("SYNOPSIS").prose(name + " " + command.Usage)
	p.section("DESCRIPTION").prose(command.Summary + "\n\nThis is Quorate's " + name + ". It follows that of Slurm " + console.SlurmVersion + ".")
	for support, heading := range [...]string{getopt.Honoured: "Options", getopt.Ignored: "Accepted and ignored", getopt.Refused: "Refused"} {
		p.section(heading)
		for _, option := range command.Options {
			if option.Support != getopt.Support(support) {
				continue
			}
			if len(option.Variables) > 0 {
				option.Help += " (or $" + strings.Join(option.Variables, ", $") + ")"
			}
			p.term(option.Synopsis(), option.Help)
		}
	}
	for _, topic := range command.Topics {
		p.section(topic.Title)
		for _, row := range topic.Rows {
			row = slices.DeleteFunc(row, func(cell string) bool { return cell == "" })
			if len(row) > 0 {
				p.term(row[0], strings.Join(row[1:], "; "))
			}
		}
	}
	return p.seeAlso("quorate-slurm")
}
