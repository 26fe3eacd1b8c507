package joboptions

import (
	"io"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/rpc"
)

func TestRowsAreWellFormed(t *testing.T) {
	p := NewParser(console.New("sbatch", nil, nil, io.Discard, io.Discard))
	for _, r := range p.rows {
		name := r.Long[0]
		if (r.update.keys == "") != (r.update.fields == "") || (r.show.key == "") != (r.show.value == nil) || (r.step.flags == 0) != (r.step.set == nil) {
			t.Errorf("--%s has half of an update, a show or a step", name)
		}
		if _, err := fieldmaskpb.New(new(rpc.JobSpec), strings.Fields(r.update.fields)...); err != nil {
			t.Errorf("--%s: %v", name, err)
		}
	}
	seen := map[string]bool{}
	for _, key := range p.UpdateKeys() {
		if seen[strings.ToLower(key.Name)] {
			t.Errorf("two rows have the key %s", key.Name)
		}
		seen[strings.ToLower(key.Name)] = true
	}
}
