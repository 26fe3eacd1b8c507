package manual

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
)

// The scripts complete options and the words of scontrol and its like, and leave the rest to the
// shell's completion of file names.

func honoured(command console.Command) getopt.Table {
	return slices.DeleteFunc(slices.Clone(command.Options), func(o getopt.Option) bool { return o.Support != getopt.Honoured })
}

// longOptions spells each option as it is typed up to its value.
func longOptions(command console.Command) []string {
	var spellings []string
	for _, option := range honoured(command) {
		spelling := "--" + option.Long[0]
		if option.Value != "" && !option.Optional {
			spelling += "="
		}
		spellings = append(spellings, spelling)
	}
	return spellings
}

var keyword = regexp.MustCompile(`^[a-z_]+$`)

// keywords returns the fixed words in a command's table of commands.
func keywords(command console.Command) []string {
	var words []string
	for _, topic := range command.Topics {
		if topic.Title == "Commands" {
			for _, row := range topic.Rows {
				words = append(words, strings.Fields(row[0])...)
			}
		}
	}
	slices.Sort(words)
	return slices.DeleteFunc(slices.Compact(words), func(word string) bool { return !keyword.MatchString(word) })
}

func bashCompletion(name string, command console.Command) string {
	return fmt.Sprintf(`_quorate_%[1]s() {
	local word=${COMP_WORDS[COMP_CWORD]} choices='%[3]s'
	[[ $word == -* ]] && choices='%[2]s'
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
	[[ ${COMPREPLY[*]} == *= ]] && compopt -o nospace
	return 0
}
complete -o default -F _quorate_%[1]s %[1]s
`, name, strings.Join(longOptions(command), " "), strings.Join(keywords(command), " "))
}

func zshCompletion(name string, command console.Command) string {
	quoted := strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, ":", `\:`, "'", `'\''`)
	script := "#compdef " + name + "\n_arguments -s \\\n"
	for _, option := range honoured(command) {
		joint, value := "", ""
		if option.Optional {
			joint, value = "=-", "::value:_files"
		} else if option.Value != "" {
			joint, value = "=", ":value:_files"
		}
		script += fmt.Sprintf("\t'--%s%s[%s]%s' \\\n", option.Long[0], joint, quoted.Replace(option.Help), value)
	}
	if words := keywords(command); len(words) > 0 {
		return script + "\t'*:word:(" + strings.Join(words, " ") + ")'\n"
	}
	return script + "\t'*:file:_files'\n"
}

func fishCompletion(name string, command console.Command) string {
	quoted := strings.NewReplacer(`\`, `\\`, "'", `\'`)
	var script strings.Builder
	for _, option := range honoured(command) {
		fmt.Fprintf(&script, "complete -c %s -l %s -d '%s'", name, option.Long[0], quoted.Replace(option.Help))
		if option.Short != 0 {
			fmt.Fprintf(&script, " -s '%c'", option.Short)
		}
		if option.Value != "" && !option.Optional {
			script.WriteString(" -r")
		}
		script.WriteString("\n")
	}
	if words := keywords(command); len(words) > 0 {
		fmt.Fprintf(&script, "complete -c %s -a '%s'\n", name, strings.Join(words, " "))
	}
	return script.String()
}
