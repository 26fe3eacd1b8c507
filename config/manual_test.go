package config

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/rpc"
)

// manualSection returns the text of docs/configuration.md from a heading to the next of its level.
func manualSection(t *testing.T, heading string) string {
	t.Helper()
	page, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, found := strings.Cut(string(page), "\n"+heading+"\n")
	if !found {
		t.Errorf("the manual has no heading %s", heading)
	}
	level, _, _ := strings.Cut(heading, " ")
	section, _, _ = strings.Cut(section, "\n"+level+" ")
	return section
}

func expectMention(t *testing.T, section, word string) {
	t.Helper()
	if !strings.Contains(section, "`"+word+"`") {
		t.Errorf("the manual does not name %s where it should", word)
	}
}

func expectKeys(t *testing.T, section string, message protoreflect.MessageDescriptor) {
	t.Helper()
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		switch {
		case takesMapping(field) && message.Name() == "Config":
			expectKeys(t, manualSection(t, "### `"+string(field.Name())+"`"), field.Message())
			continue
		case takesMapping(field):
			expectKeys(t, section, field.Message())
		case field.Enum() != nil:
			for _, word := range wordsOf(field.Enum()) {
				expectMention(t, section, word)
			}
		}
		expectMention(t, section, string(message.Fields().Get(i).Name()))
	}
}

func TestTheManualNamesEveryKey(t *testing.T) {
	expectKeys(t, manualSection(t, "### Top-level keys"), new(rpc.Config).ProtoReflect().Descriptor())
	for _, s := range append(Server.settings(), Agent.settings()...) {
		expectMention(t, manualSection(t, "## Daemon settings"), s.key)
	}
}

func TestTheManualsExamplesAreValid(t *testing.T) {
	example := regexp.MustCompile("(?s)```yaml\n(.*?)```")
	mustParse(t, example.FindStringSubmatch(manualSection(t, "## The cluster document"))[1])
	if _, err := load(t, Agent, example.FindStringSubmatch(manualSection(t, "## Daemon settings"))[1], nil); err != nil {
		t.Error(err)
	}
}
