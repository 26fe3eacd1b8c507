package security

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestARevocationLimitsTheJoinTokensThatExist(t *testing.T) {
	t.Parallel()
	first, tokens := harness.InitCluster(t)
	document := filepath.Join(first.Dir, "cluster.yaml")
	if err := os.WriteFile(document, []byte(`nodes: [{names: "n[1-2]"}]`), 0o600); err != nil {
		t.Fatal(err)
	}
	first.Run("quorate", "config", "apply", document)
	invite := func(role, hosts string) string {
		return first.Run("quorate", "hosts", "invite", role, "--hosts", hosts)
	}
	join := func(name, token string) harness.Result { return harness.NewMember(t, name).Enrol("join", token) }
	listed, otherLogins, ownLogins := invite("node", "n1,m1"), invite("login", "login1"), invite("login", "n1,login2")
	first.Try("quorate", "hosts", "invite", "node", "--hosts", "n[1-").Refused(t, "n[1-")
	join("m2", listed).Refused(t, "only for n1,m1")

	first.Run("quorate", "hosts", "revoke", "n1")
	join("n1", tokens.Node).Refused(t, "voided for n1")
	join("n1", listed).Refused(t, "voided for n1")
	join("new", tokens.Node).Refused(t, "voided when a host was revoked")
	for _, token := range []string{tokens.Controller, tokens.Login} {
		join("n2", token).Refused(t, "voided when a host was revoked")
	}
	join("login2", ownLogins).Refused(t, "voided when a host was revoked")
	join("n2", tokens.Node).Succeeded(t)
	join("m1", listed).Succeeded(t)
	join("login1", otherLogins).Succeeded(t)
	join("n1", invite("node", "n1")).Succeeded(t)

	harness.ExpectText(t, first.Run("quorate", "hosts", "revoke", "n1", "--void-tokens"), "every join token")
	join("n2", tokens.Node).Refused(t, "voided when a host was revoked")
	join("m1", listed).Refused(t, "voided when a host was revoked")
}
