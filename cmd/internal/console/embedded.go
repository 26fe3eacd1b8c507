package console

import (
	"errors"
	"io"
	"os"
	"strings"

	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/rpc/client"
)

// NewEmbedded returns the console of a command that a server runs for a caller, whose token is in the context of each call. The
// command gets nothing of the server's process: it has no variables and no input, opens no file, and submits from the given origin.
// The caller of NewEmbedded keeps the connection, so it calls Command.Run rather than Console.Run.
func NewEmbedded(name string, cluster *client.Client, origin *request.Origin, stdout, stderr io.Writer) *Console {
	c := New(name, nil, strings.NewReader(""), stdout, stderr)
	c.Files, c.client, c.origin = noFiles{}, cluster, origin
	return c
}

// Embedded reports whether a server runs the command. A refusal of the cluster then stays as it is, for the server to word.
func (c *Console) Embedded() bool { return c.origin != nil }

type noFiles struct{}

var errNoFiles = errors.New("a file cannot be named here, since the server opens none for its callers")

func (noFiles) Open(string) (*os.File, error) { return nil, errNoFiles }

func (noFiles) WriteFile(string, []byte, os.FileMode) error { return errNoFiles }
