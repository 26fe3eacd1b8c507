package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"
)

func TestRemoveNodes(t *testing.T) {
	const programs = "suspend_program: /down, resume_program: /up"
	for name, c := range map[string]struct{ before, after string }{
		"lists": {
			"nodes: [{names: 'n[1-3]', cpus: 2}, {names: n2, weight: 5}]\r\nPartitions: [{name: a, NODES: 'n[1-4]'}, {name: b}]\r\n",
			"nodes: [{names: 'n[1,3]', cpus: 2}]\npartitions: [{name: a, nodes: 'n[1,3-4]'}, {name: b}]",
		},
		"an entry without a list": {"nodes: {names: n2, cpus: 2}", ""},
		"switches": {
			"topology: {switches: [{name: s1, nodes: n1}, {name: s2, nodes: n2}, {name: mid, switches: s2}, {name: top, switches: 'mid,s1'}]}",
			"topology: {switches: [{name: s1, nodes: n1}, {name: top, switches: s1}]}",
		},
		"the last block": {"topology: {blocks: [{name: b, nodes: n2}], block_sizes: [1]}", ""},
		"power": {
			"power: {nodes: 'n[1-2]', exclude_nodes: n2, groups: [{nodes: n2, keep_idle: 1}], " + programs + "}",
			"power: {nodes: n1, " + programs + "}",
		},
		"all of power": {"power: {nodes: n2, " + programs + "}", ""},
		"aliases": {
			"nodes:\n- &big {names: n2, cpus: 8}\n- {<<: *big, names: &all 'n[2-3]'}\n- {<<: *big, names: n4}\npartitions: [{name: a, nodes: *all}]",
			"nodes: [{names: n3, cpus: 8}, {names: n4, cpus: 8}]\npartitions: [{name: a, nodes: n3}]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			edited, err := RemoveNodes([]byte(c.before), map[string]bool{"n2": true})
			if err != nil || edited == nil {
				t.Fatalf("got %q, %v", edited, err)
			}
			got, err := Parse(edited)
			want, wantErr := Parse([]byte(c.after))
			if err != nil || wantErr != nil {
				t.Fatalf("%v, %v in:\n%s", err, wantErr, edited)
			}
			if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
				t.Errorf("-want +got:\n%s\nin:\n%s", diff, edited)
			}
		})
	}
}

func TestRemoveNodesKeepsCommentsAndNeverWidensAPartition(t *testing.T) {
	document := []byte("# ours\npartitions:\n  - name: a\n    nodes: n[1-2] # the rack\n")
	if edited, err := RemoveNodes(document, map[string]bool{"n9": true}); edited != nil || err != nil {
		t.Errorf("a node that it does not name gave %q, %v", edited, err)
	}
	edited, err := RemoveNodes(document, map[string]bool{"n2": true})
	if want := "# ours\npartitions:\n  - name: a\n    nodes: \"n1\" # the rack\n"; string(edited) != want || err != nil {
		t.Errorf("got %q, %v", edited, err)
	}
	if _, err := RemoveNodes(edited, map[string]bool{"n1": true}); err == nil || !strings.Contains(err.Error(), "partition a would have no nodes") {
		t.Errorf("emptying a partition gave %v", err)
	}
}
