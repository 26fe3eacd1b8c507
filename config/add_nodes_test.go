package config

import (
	"strings"
	"testing"
)

func TestAddNodesKeepsTheRest(t *testing.T) {
	for document, before := range map[string]int{
		"":                              0,
		"name: c # ours\n":              0,
		"name: c # ours\nnodes:\n":      0,
		"nodes: {names: a} # ours\n":    1,
		"nodes:\n- {names: a} # ours\n": 1,
	} {
		text, err := AddNodes([]byte(document), []byte("nodes: [{names: b, cpus: 4}]"))
		if err != nil {
			t.Fatal(err)
		}
		parsed, err := Parse(text)
		if err != nil || len(parsed.Nodes) != before+1 || parsed.Nodes[before].Cpus != 4 || strings.Count(document, "# ours") > strings.Count(string(text), "# ours") {
			t.Errorf("%q became %q: %v", document, text, err)
		}
	}
}
