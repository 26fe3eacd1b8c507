package fsm

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/testseed"
)

func pack(entries []string) (packed []byte) {
	for _, entry := range entries {
		packed = append(append(packed, entry...), 0)
	}
	return packed
}

func TestADifferenceGivesBackExactlyItsEnvironment(t *testing.T) {
	testseed.Rapid(t)
	// Few and short entries make repeats, and entries that are the end of another.
	entries := rapid.SliceOf(rapid.StringMatching(`[AB]{1,2}=[AB=]?`))
	rapid.Check(t, func(t *rapid.T) {
		base, want := NewBlob(pack(entries.Draw(t, "base"))), pack(entries.Draw(t, "environment"))
		diff := DiffEnvironment(base.Content, want)
		if got := (StoredEnvironment{base, diff}).Packed(); !diff.fits(base) || !bytes.Equal(got, want) {
			t.Fatalf("{%v} gives %q", diff, got)
		}
	})
}

func TestADifferenceHoldsOnlyWhatDiffers(t *testing.T) {
	var base []string
	for i := range 100 {
		base = append(base, fmt.Sprintf("V%d=%050d", i, i))
	}
	for what, entries := range map[string][]string{
		"changed": slices.Concat(base[:40], []string{"V40=new"}, base[41:]),
		"added":   slices.Concat([]string{"SEED=1"}, base),
		"removed": slices.Concat(base[:40], base[41:]),
		"moved":   slices.Concat(base[:40], base[41:], base[40:41]),
	} {
		if size := proto.Size(DiffEnvironment(pack(base), pack(entries))); size > 32 {
			t.Errorf("with one variable %s, the difference has %d bytes", what, size)
		}
	}
}

func TestADifferenceThatDoesNotFitIsRefused(t *testing.T) {
	base := NewBlob(bytes.Repeat([]byte("A=1\x00"), 1<<18))
	whole := &EnvironmentPart{Length: uint32(len(base.Content))}
	for _, parts := range [][]*EnvironmentPart{{{Offset: 1, Length: whole.Length}}, {{Offset: math.MaxUint32, Length: 2}}, {whole, whole, whole}} {
		s := founded()
		submit := &Submit{Spec: new(rpc.JobSpec), Owner: new(rpc.User), Script: NewBlob(nil), Environment: base, EnvironmentDiff: &EnvironmentDiff{Parts: parts}}
		result, _ := s.Apply(3, 1, &Command{Op: &Command_Submit{submit}})
		if result.Failure == nil || s.blobs.Len() > 0 {
			t.Errorf("%v gave {%v}, and left %d blobs", parts, result, s.blobs.Len())
		}
	}
}
