package slurmjson

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
)

// Output is what a command's --json asks for.
type Output struct {
	console *console.Console
	version Version // zero without --json
}

// NewOutput returns an Output that is not wanted until its option is given.
func NewOutput(c *console.Console) *Output { return &Output{console: c} }

// Options returns the rows of --json and --yaml.
func (o *Output) Options() getopt.Table {
	help := fmt.Sprintf("print Slurm's JSON, in a version from %s to %s, or list those; $SLURM_JSON is compact or pretty", Oldest, Latest)
	return getopt.Table{
		getopt.New("--json[=VERSION|list]", o.set, help),
		getopt.Refuse("--yaml[=VERSION]", "use --json, which readers of YAML take too"),
	}
}

func (o *Output) set(value string) (err error) {
	name := strings.TrimPrefix(value, "data_parser/")
	switch {
	case name == "" || name == "latest":
		o.version = Latest
	case name == "list":
		o.console.Say("Possible data_parser plugins:")
		for _, version := range Versions() {
			fmt.Fprintln(o.console.Out, version.DataParser())
		}
		return console.Exit(0)
	case strings.Contains(name, "+"):
		return errors.New("parameters of a data_parser, such as +complex, are not supported")
	default:
		o.version, err = ParseVersion(name)
	}
	return err
}

// Wanted reports whether --json was given.
func (o *Output) Wanted() bool { return o.version != 0 }

// Envelope returns the envelope of the command's answer from the named cluster.
func (o *Output) Envelope(cluster string) Envelope {
	envelope := NewEnvelope(o.version, cluster)
	envelope.Meta.Command = append([]string{o.console.Name}, o.console.Args...)
	if me, err := user.Current(); err == nil {
		envelope.Meta.Client.User = me.Username
	}
	if group, err := user.LookupGroupId(strconv.Itoa(os.Getgid())); err == nil {
		envelope.Meta.Client.Group = group.Name
	}
	return envelope
}

// Print writes the answer that respond makes.
func (o *Output) Print(ctx context.Context, respond func(*Encoder) (Response, error)) error {
	cluster, err := o.console.Client(ctx)
	if err != nil {
		return err
	}
	encoder, err := NewEncoder(ctx, cluster, o.version)
	if err != nil {
		return err
	}
	encoder.Envelope = o.Envelope(encoder.Config.GetName())
	response, err := respond(encoder)
	if err != nil {
		return err
	}
	return o.Write(response)
}

// Write writes an answer that needs no Encoder.
func (o *Output) Write(response Response) error {
	switch spacing := o.console.Getenv("SLURM_JSON"); strings.ToLower(spacing) {
	case "", "pretty":
		return Write(o.console.Out, response, o.version, Pretty)
	case "compact":
		return Write(o.console.Out, response, o.version, Compact)
	default:
		return fmt.Errorf("SLURM_JSON is %.40q, and must be compact or pretty", spacing)
	}
}
