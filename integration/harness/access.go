package harness

import (
	"bufio"
	"errors"
	"strings"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// Token issues a token, as the user who runs the test.
func (c *Cluster) Token(request *rpc.IssueTokenRequest) *rpc.IssueTokenResponse {
	c.t.Helper()
	issued, err := c.Client.IssueToken(c.t.Context(), request)
	if err != nil {
		c.t.Fatal(err)
	}
	return issued
}

// ConnectWith returns a client that comes from outside the cluster, by a token.
func (c *Cluster) ConnectWith(issued *rpc.IssueTokenResponse) *client.Client {
	c.t.Helper()
	remote := client.Remote{Addresses: issued.Addresses, Authority: []byte(issued.Authority), Token: issued.Token}
	sdk, err := client.New(client.WithRemote(remote), client.WithPatience(Patience))
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _ = sdk.Close() })
	return sdk
}

// Background starts a Command that runs until the test ends, and returns its output.
func (c *Cluster) Background(program string, args ...string) *bufio.Reader {
	c.t.Helper()
	cmd := c.Command(program, args...)
	stdout, err := cmd.StdoutPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		_ = cmd.Wait()
	})
	return bufio.NewReader(stdout)
}

// Dashboard starts quorate ui, and returns the address that it prints.
func (c *Cluster) Dashboard() string {
	c.t.Helper()
	address, err := c.Background("quorate", "ui").ReadString('\n')
	if err != nil {
		c.t.Fatalf("quorate ui printed no address: %v", err)
	}
	return strings.TrimSpace(address)
}
