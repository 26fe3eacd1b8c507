package security

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/membership"
	"github.com/quorate/quorate/rpc/peer"
)

func TestHostsJoinOnlyWithAGoodToken(t *testing.T) {
	t.Parallel()
	first, tokens := harness.InitCluster(t)
	node, login := harness.JoinAgent(t, "n1", tokens.Node), harness.JoinAgent(t, "login1", tokens.Login+"\r\n")
	login.AwaitOutput("n1 idle", "sinfo", "-h", "-o", "%N %T")
	login.Run("sbatch", "--wait", "--wrap", "true")
	harness.ExpectText(t, login.Run("quorate", "hosts", "list"), "ctl1", "controller", "login1", "n1")
	harness.ExpectText(t, login.Run("quorate", "status"), "Agents at", "login1,n1")
	for _, host := range []*harness.Member{first, node, login} {
		err := filepath.Walk(filepath.Join(host.DataDir(), "keys"), func(path string, info fs.FileInfo, err error) error {
			if err == nil && (info.Mode()&0o077 != 0 || host != first && info.Name() == "ca.key") {
				t.Errorf("%s has %s, with mode %v", host.Name, path, info.Mode())
			}
			return err
		})
		if err != nil {
			t.Error(err)
		}
	}

	first.Enrol("init").Refused(t, "is not empty")
	node.Enrol("join", tokens.Node).Refused(t, "holds the keys of node n1 already")
	harness.NewMember(t, "n1").Enrol("join", tokens.Node).Refused(t, "a node named n1 is running")
	other := harness.NewMember(t, "n2")
	other.Enrol("join", tokens.Node[:40]).Refused(t, "not a join token")
	other.Enrol("join", tokens.Node[:strings.LastIndex(tokens.Node, ".")]+tokens.Login[strings.LastIndex(tokens.Login, "."):]).Refused(t, "the join token")
	brief := first.Run("quorate", "hosts", "invite", "node", "--lifetime", "1s")
	invitation, err := auth.ReadInvitation(brief)
	if err != nil {
		t.Fatal(err)
	}
	harness.Await(t, "the token to expire", func() bool { return time.Now().After(invitation.ExpiresAt.Time) })
	other.Enrol("join", brief).Refused(t, "the join token", "expired")

	// The token of another cluster, whose controller had this address.
	stranger := harness.NewMember(t, "ctl1")
	stranger.Address = first.Address
	var strange harness.JoinTokens
	if err := json.Unmarshal([]byte(stranger.Enrol("init", "--json").Succeeded(t)), &strange); err != nil {
		t.Fatal(err)
	}
	other.Enrol("join", strange.Node).Refused(t, "not a controller of the cluster that the token is for")

	// A node's token, with all that a controller would send.
	joined, err := membership.Join(t.Context(), &peer.JoinRequest{Token: tokens.Node, Name: "ctl2", Address: other.Address}, filepath.Join(other.DataDir(), "keys"))
	if err != nil || joined.Grant.AuthorityKey != nil || joined.MemberId != "" || len(joined.Controllers) != 1 {
		t.Errorf("a node's token got %v, %v", joined, err)
	}
	other.Try("quorate", "server", "--name=ctl2", "--controllers=ctl2="+other.Address, "--data-dir="+other.DataDir(), "--settings=").
		Refused(t, "those of node ctl2, not of controller ctl2")
}

func TestJoiningLeavesAloneWhatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	first, tokens := harness.InitCluster(t)
	node := harness.NewMember(t, "n1")
	join := func(dataDir, settings string) harness.Result {
		cmd := node.Command("quorate", "join", "--replace", tokens.Node, "--name=n1", "--listen="+node.Address, "--socket=socket", "--data-dir="+dataDir, "--settings="+settings)
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `umask 077; exec "$0" "$@"`}, cmd.Args...)
		return harness.Execute(t, cmd)
	}
	join(first.DataDir(), node.Settings()).Refused(t, "is a controller's", "--data-dir")
	join(node.DataDir(), first.Settings()).Refused(t, "is a controller's", "--settings")
	join(first.Dir, node.Settings()).Refused(t, "holds files that are not an agent's")

	nested := filepath.Join(node.DataDir(), "agent")
	join(nested, node.Settings()).Succeeded(t)
	if info, err := os.Stat(node.DataDir()); err != nil || info.Mode().Perm() != 0o755 {
		t.Errorf("jobs cannot pass through the directory above the agent's: %v, %v", info, err)
	}
	settings, _ := os.ReadFile(node.Settings())
	harness.ExpectText(t, string(settings), "socket: "+filepath.Join(node.Dir, "socket"))
	harness.ExpectText(t, join(nested, node.Settings()).Succeeded(t), "restart it")
}

func TestAnUpgradeThatCannotSucceedRestartsNothing(t *testing.T) {
	t.Parallel()
	first, tokens := harness.InitCluster(t)
	node, second := harness.JoinAgent(t, "n1", tokens.Node), harness.NewMember(t, "ctl2")
	first.AwaitOutput("n1 idle", "sinfo", "-h", "-o", "%N %T")
	first.Run("quorate", "upgrade", "--force", "--hosts=n1")
	harness.ExpectText(t, first.Run("quorate", "audit"), `{"names":["n1"]}`)

	second.Enrol("join", tokens.Controller).Succeeded(t)
	second.Start("server")
	harness.Await(t, "ctl2 to connect", func() bool { return strings.Contains(first.Try("quorate", "hosts", "list").Stdout, "ctl2") })
	first.Try("quorate", "upgrade", "--force", "--dry-run").Refused(t, "nothing was restarted", "two controllers")

	if err := os.WriteFile(node.Settings(), []byte("log_loudness: debug\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	first.Try("quorate", "upgrade", "--force", "--hosts=n1").Refused(t, "nothing was restarted", "n1: ", `unknown key "log_loudness"`)
}

func TestCertificatesRenewAndARevokedHostIsShutOut(t *testing.T) {
	t.Parallel()
	first, tokens := harness.InitCluster(t)
	document := filepath.Join(first.Dir, "cluster.yaml")
	if err := os.WriteFile(document, []byte("certificate_lifetime: 10s"), 0o600); err != nil {
		t.Fatal(err)
	}
	first.Run("quorate", "config", "apply", document)
	kept, revoked := harness.JoinAgent(t, "n1", tokens.Node), harness.JoinAgent(t, "n2", tokens.Node)
	keys := func(host *harness.Member) *auth.Credentials {
		creds, err := auth.Load(filepath.Join(host.DataDir(), "keys"))
		if err != nil {
			t.Fatal(err)
		}
		return creds
	}
	firstExpiry, firstKey := keys(kept).Expiry(), keys(kept).TrustBundle().GossipKeys[0]
	first.AwaitOutput("n[1-2] idle", "sinfo", "-h", "-o", "%N %T")

	first.Try("quorate", "hosts", "revoke", "ctl1").Refused(t, "quorate controllers remove ctl1")
	first.Run("quorate", "hosts", "revoke", "n2")
	if bundle := keys(kept).TrustBundle(); len(bundle.GossipKeys) != 1 || string(bundle.GossipKeys[0]) == string(firstKey) {
		t.Errorf("n1 has %d gossip keys, or still the first", len(bundle.GossipKeys))
	}
	if leaked := keys(revoked).TrustBundle().GossipKeys; len(leaked) != 1 || string(leaked[0]) != string(firstKey) {
		t.Error("the revoked host was sent a new gossip key")
	}
	ask := revoked.Command("sinfo")
	ask.Env = append(ask.Env, "QUORATE_PATIENCE=1s")
	harness.Execute(t, ask).Refused(t, "Unable to contact")
	harness.NewMember(t, "n3").Enrol("join", tokens.Node).Refused(t, "voided when a host was revoked")
	first.Run("quorate", "hosts", "rotate-gossip-key")

	// Past the end of the first certificates, every connection is made afresh.
	harness.Await(t, "the first certificates to expire", func() bool { return time.Now().After(firstExpiry) })
	first.Kill(syscall.SIGTERM)
	first.Start("server")
	first.Run("sbatch", "--wait", "-w", "n1", "--wrap", "true")

	revoked.Kill(syscall.SIGTERM)
	revoked.Enrol("join", "--replace", first.Run("quorate", "hosts", "invite", "node")).Succeeded(t)
	revoked.Start("agent")
	first.Run("sbatch", "--wait", "-w", "n2", "--wrap", "true")
}
