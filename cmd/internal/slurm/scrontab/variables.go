package scrontab

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/rpc/limits"
)

// variables are those that a table has defined so far. They are put into the text of its commands, and into no environment.
type variables map[string]*variable

type variable struct {
	value string
	used  bool
}

// define reads NAME=VALUE.
func (v variables) define(line string) error {
	name, rest := cutName(line)
	value, assigns := strings.CutPrefix(strings.TrimLeft(rest, blanks), "=")
	if name == "" || !assigns {
		return errors.New("the line is no entry, comment or NAME=VALUE")
	}
	value = strings.TrimLeft(value, blanks)
	if strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'") {
		words, open := getopt.SplitWords(value)
		if open != 0 || len(words) != 1 {
			return fmt.Errorf("the value of %s does not end with its quote", name)
		}
		value = words[0]
	} else if comment := strings.Index(strings.ReplaceAll(value, "\t", " "), " #"); comment >= 0 {
		value = strings.TrimRight(value[:comment], blanks)
	}
	v[name] = &variable{value: value, used: v[name] != nil && v[name].used}
	return nil
}

// cutName returns the name of a variable that begins the text, if one does, and the rest.
func cutName(text string) (name, rest string) {
	rest = strings.TrimLeft(text, "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789")
	return text[:len(text)-len(rest)], rest
}

// expand replaces $NAME and ${NAME} in a command. It leaves to the shell the names that the table has not defined.
func (v variables) expand(command string) (string, error) {
	var expanded strings.Builder
	for command != "" {
		text, rest, err := v.expandFirst(command)
		if err != nil {
			return "", err
		}
		expanded.WriteString(text)
		if expanded.Len() > limits.CrontabText {
			return "", fmt.Errorf("with its variables the command is longer than %d KiB", limits.CrontabText>>10)
		}
		command = rest
	}
	return expanded.String(), nil
}

// expandFirst returns what the beginning of some text stands for, and the rest.
func (v variables) expandFirst(text string) (first, rest string, err error) {
	if len(text) > 1 && (text[0] == '\\' || text[:2] == "$$") {
		return text[:2], text[2:], nil
	}
	rest, referred := strings.CutPrefix(text, "$")
	if !referred {
		return text[:1], text[1:], nil
	}
	rest, braced := strings.CutPrefix(rest, "{")
	name, rest := cutName(rest)
	defined := v[name]
	if defined == nil {
		return text[:1], text[1:], nil
	}
	if braced {
		var closed bool
		rest, closed = strings.CutPrefix(rest, "}")
		if !closed { // The shell would take the variable to be unset.
			return "", "", fmt.Errorf("a variable of the table can be used only as $%s or ${%[1]s}", name)
		}
	}
	defined.used = true
	return defined.value, rest, nil
}

// mistaken returns the variables that would mean something to cron itself, and that no command has used.
func (v variables) mistaken() []string {
	return slices.DeleteFunc([]string{"CRON_TZ", "HOME", "MAILTO", "PATH", "SHELL", "TZ"}, func(name string) bool { return v[name] == nil || v[name].used })
}
