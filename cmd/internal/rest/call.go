package rest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/cmd/internal/slurm/scontrol"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

const (
	// mostWarnings bounds an answer to a request that has very many unknown keys.
	mostWarnings = 100
	// jobUmask is the umask of every job, since a description has none.
	jobUmask = 0o022
)

// call is one request.
type call struct {
	*http.Request
	route   route
	version slurmjson.Version
	server  *Server
	cluster *client.Client
	query   url.Values

	// These are set by admit.
	caller  *rpc.GetCallerResponse
	encoder *slurmjson.Encoder
	endTurn func()

	envelope slurmjson.Envelope
	bodyLeft bool
	// notes is the standard error of the commands that the call has run. Each line becomes a warning.
	notes bytes.Buffer
}

func (c *call) warn(format string, args ...any) {
	if len(c.envelope.Warnings) < mostWarnings {
		c.envelope.Warnings = append(c.envelope.Warnings, slurmjson.Warning{Description: fmt.Sprintf(format, args...), Source: c.source()})
	}
}

// source is what errors and warnings come from.
func (c *call) source() string { return c.route.operationID(c.version) }

func (c *call) finalEnvelope() slurmjson.Envelope {
	for line := range strings.Lines(c.notes.String()) {
		c.warn("%s", withoutCommandName(line))
	}
	meta, daemon := &c.envelope.Meta, "slurmctld"
	if c.route.service == database {
		daemon = "slurmdbd"
	}
	meta.Plugin.Type, meta.Plugin.Name = "openapi/"+daemon, "Slurm OpenAPI "+daemon
	meta.Client.Source, meta.Client.User, meta.Client.Group = c.RemoteAddr, c.caller.GetUser().GetName(), c.caller.GetUser().GetGroup().GetName()
	return c.envelope
}

// checkRequest reads the query, and refuses a request for anything but JSON.
func (c *call) checkRequest() (err error) {
	accept := strings.Join(c.Header.Values("Accept"), ",")
	if accept != "" && !strings.Contains(accept, "json") && !strings.Contains(accept, "*") {
		return unknownMediaType.because("answers are application/json, and Accept is %.80q", accept)
	}
	if !utf8.ValidString(c.URL.Path) {
		return invalidQuery.because("the path is not UTF-8")
	}
	c.query, err = url.ParseQuery(c.URL.RawQuery)
	if err != nil {
		return malformed.because("the query cannot be read: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(c.query)) {
		i := slices.IndexFunc(c.route.query, func(p parameter) bool { return p.name == name })
		if i < 0 {
			c.warn("Ignoring unknown field %.80q in the query", name)
		} else if err := c.route.query[i].check(c.query[name]); err != nil {
			return err
		}
	}
	return nil
}

// origin is where a job comes from. Nothing in it is this process's, except the time.
func (c *call) origin() *request.Origin {
	host, _, err := net.SplitHostPort(c.RemoteAddr)
	if err != nil { // It is a Unix socket.
		host = "localhost"
	}
	return &request.Origin{Directory: "/", Host: host, Umask: jobUmask, Now: time.Now(), CommandLine: []string{c.Method, c.URL.Path}}
}

// console returns the console of a command that runs for the caller, and prints nothing of interest.
func (c *call) console(name string, origin *request.Origin) *console.Console {
	return console.NewEmbedded(name, c.cluster, origin, io.Discard, &c.notes)
}

// scontrol runs a command of scontrol for the caller, and returns what it prints. No argument is taken for an option.
func (c *call) scontrol(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	embedded := console.NewEmbedded("scontrol", c.cluster, c.origin(), &out, &c.notes)
	err := scontrol.New(embedded).Run(ctx, getopt.Line{Operands: args})
	_ = embedded.Out.Flush() // A strings.Builder takes everything.
	return out.String(), err
}
