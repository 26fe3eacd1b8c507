package scontrol

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/view"
)

// sessionVerbs returns the words that change how the later commands of an interactive session behave.
func (s *command) sessionVerbs() []verb {
	setter := func(name string, shortest int, help string, set func()) verb {
		return verb{name, shortest, "", help, func(_ context.Context, args []string) error {
			if len(args) > 0 {
				return console.Exit(1, "too many arguments for keyword:"+name)
			}
			set()
			return nil
		}}
	}
	return []verb{
		setter("all", 1, "in a session, as --all from then on; so are hide, details, oneliner and quiet, which verbose undoes", func() { s.all = true }),
		setter("hide", 2, "", func() { s.all = false }),
		setter("details", 2, "", func() { s.details = true }),
		setter("oneliner", 1, "", func() { s.oneLine = true }),
		setter("quiet", 4, "", func() { s.quiet = true }),
		setter("verbose", 4, "", func() { s.quiet = false }),
		setter("quit", 4, "end a session, as does exit; !! repeats its last command", func() {}), // console.Interact does that.
		setter("exit", 1, "", func() {}),
		{"cluster", 3, "NAME", "fail unless that is this cluster's name", s.checkCluster},
	}
}

func (s *command) checkCluster(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("the form is: cluster NAME")
	}
	config, err := view.Config(ctx, s.Console)
	if name := config.GetConfig().GetName(); err == nil && !strings.EqualFold(name, args[0]) {
		return fmt.Errorf("no cluster '%s' can be reached from here: this host is in '%s'", args[0], name)
	}
	return err
}
