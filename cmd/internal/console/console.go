package console

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// Command describes one command.
type Command struct {
	Usage   string // what follows the name in the usage line
	Summary string
	Options getopt.Table
	Topics  []Topic
	// InOrder makes the first operand end the options.
	InOrder bool
	// BadUsage is the exit status after a bad option. Zero means 1.
	BadUsage int
	// CallFailed begins the line that reports a failed call to the cluster.
	CallFailed string
	// Run does the work, once the environment's options and then the line's have been applied.
	Run func(ctx context.Context, line getopt.Line) error
}

// Topic is a table of reference, such as a command's output fields.
type Topic struct {
	Title   string
	Columns []string
	Rows    [][]string
}

// Console is one run of a command.
type Console struct {
	Name        string
	Args        []string // those after the name
	Environment []string
	In          io.Reader
	Out         *bufio.Writer
	Files       Files
	// Cluster is the cluster's name, once Client has found it among those given with -M.
	Cluster string

	stderr   io.Writer
	answers  *bufio.Scanner // of In, once Confirm has asked
	clusters []string
	client   *client.Client
	origin   *request.Origin // set only in an embedded console
}

// New returns the console of the named command.
func New(name string, environment []string, stdin io.Reader, stdout, stderr io.Writer) *Console {
	return &Console{Name: name, Environment: environment, In: stdin, Out: bufio.NewWriterSize(stdout, 64<<10), Files: HostFiles{}, stderr: stderr}
}

// Run runs a command and returns its exit status.
func (c *Console) Run(ctx context.Context, command Command, args []string) int {
	c.Args = args
	line, err := command.Options.Scan(args, command.InOrder)
	if err == nil {
		err = getopt.Apply(append(command.Options.FromEnvironment(c.LookupEnv), line.Uses...))
	}
	if err == nil {
		err = command.Run(ctx, line)
	}
	if c.client != nil {
		_ = c.client.Close() // every call has had its answer
	}
	if c.answer(command, err) {
		err = nil
	}
	flushed := c.Out.Flush()
	if err == nil {
		err = flushed
	}
	if err == nil {
		return 0
	}
	exit := c.explain(command, err)
	c.Say(exit.Lines...)
	return exit.Status
}

// LookupEnv returns a variable of the command's environment.
func (c *Console) LookupEnv(name string) (value string, set bool) {
	for _, entry := range c.Environment {
		if len(entry) > len(name) && entry[len(name)] == '=' && strings.HasPrefix(entry, name) {
			return entry[len(name)+1:], true
		}
	}
	return "", false
}

// Getenv returns a variable of the command's environment, or "".
func (c *Console) Getenv(name string) string {
	value, _ := c.LookupEnv(name)
	return value
}

// Client returns the connection to the cluster.
func (c *Console) Client(ctx context.Context) (*client.Client, error) {
	if c.client == nil {
		socket := c.Getenv("QUORATE_SOCKET")
		if c.Remote() {
			socket = "" // the SDK then reads the token
		}
		var err error
		c.client, err = client.New(client.WithSocket(socket), client.WithNotices(func(notice string) { c.Notef("%s", notice) }))
		if err != nil {
			return nil, err
		}
	}
	if len(c.clusters) > 0 && c.Cluster == "" {
		reply, err := c.client.GetConfig(ctx, &rpc.GetConfigRequest{})
		if err != nil {
			return nil, err
		}
		name := reply.GetConfig().GetName()
		if !slices.ContainsFunc(c.clusters, func(s string) bool { return s == "all" || strings.EqualFold(s, name) }) {
			return nil, fmt.Errorf("no cluster '%s' can be reached from here: this host is in '%s'", strings.Join(c.clusters, ","), name)
		}
		c.Cluster = name
	}
	return c.client, nil
}

// Remote reports whether the command connects with a token, rather than through this host's daemon.
func (c *Console) Remote() bool {
	return c.Embedded() || strings.TrimSpace(c.Getenv("QUORATE_TOKEN")) != ""
}

// Me returns the user's uid in the cluster, in digits. With a token it is the token's uid, not this process's.
func (c *Console) Me(ctx context.Context) (string, error) {
	if !c.Remote() {
		return strconv.Itoa(os.Getuid()), nil
	}
	cluster, err := c.Client(ctx)
	if err != nil {
		return "", err
	}
	caller, err := cluster.GetCaller(ctx, new(rpc.GetCallerRequest))
	return fmt.Sprint(caller.GetUser().GetUid()), err
}

// OnlyMe returns the setter of an option that narrows a filter to the user's own jobs.
func (c *Console) OnlyMe(filter *rpc.JobFilter) getopt.Setter {
	return func(string) error {
		me, err := c.Me(context.Background())
		filter.Users = []string{me}
		return err
	}
}

// Say writes lines to standard error.
func (c *Console) Say(lines ...string) {
	for _, line := range lines {
		fmt.Fprintln(c.stderr, Printable(line))
	}
}

// Notef writes a line to standard error, after the command's name.
func (c *Console) Notef(format string, args ...any) {
	c.Say(c.Name + ": " + fmt.Sprintf(format, args...))
}

// Hintf is like Notef, but prints only if standard error is a terminal. Several tools parse standard error together
// with the output, so advice must reach only people.
func (c *Console) Hintf(format string, args ...any) {
	if file, ok := c.stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		c.Notef(format, args...)
	}
}

// Repeat calls show, and again after each interval unless that is zero.
func (c *Console) Repeat(ctx context.Context, interval time.Duration, show func() error) error {
	for {
		if err := show(); err != nil || interval == 0 {
			return err
		}
		fmt.Fprintln(c.Out)
		if err := c.Out.Flush(); err != nil {
			return err
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
