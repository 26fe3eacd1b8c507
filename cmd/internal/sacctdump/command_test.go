package sacctdump

import (
	"os"
	"strings"
	"testing"
)

func TestTheManualHasTheCommand(t *testing.T) {
	page, err := os.ReadFile("../../../docs/migrating.md")
	if err != nil || !strings.Contains(string(page), Command) {
		t.Errorf("docs/migrating.md lacks this command (%v):\n%s", err, Command)
	}
}
