package backup

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// rewrite checks a backup as a restore does, and returns a new backup of all that it holds.
func rewrite(t testing.TB, path string, content []byte) ([]byte, error) {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	state, _, err := file.Check()
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = Write(&out, file.Manifest, state, file.History())
	if err != nil {
		t.Fatalf("a backup that was checked cannot be read: %v", err)
	}
	return out.Bytes(), nil
}

// A backup that passes its check can be read whole and written again, and is refused once any byte is
// changed or cut off. The input is what lies under the compression and the checksum.
func FuzzBackup(f *testing.F) {
	state := fsm.New()
	state.Apply(1, 1, &fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: fsm.Version, Config: &rpc.Config{Name: "lab"}}}})
	archive, err := proto.Marshal(&fsm.ArchiveRecord{Job: &fsm.JobRecord{Id: 1, Owner: &rpc.User{Name: "ann"}, Spec: &rpc.JobSpec{Name: "a"}}})
	history := func(yield func(*fsm.BackupPart, error) bool) {
		yield(&fsm.BackupPart{Item: &fsm.BackupPart_Archive{Archive: archive}}, err)
	}
	var seed bytes.Buffer
	if err := Write(&seed, &fsm.Manifest{Time: 1}, state, history); err != nil {
		f.Fatal(err)
	}
	path, first := filepath.Join(f.TempDir(), "backup"), fmt.Sprintf(heading, format)
	if again, err := rewrite(f, path, seed.Bytes()); err != nil || !bytes.Equal(again, seed.Bytes()) {
		f.Fatalf("a sound backup does not come back: %v", err)
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(seed.Bytes()[len(first) : seed.Len()-sha256.Size]))
	if err != nil {
		f.Fatal(err)
	}
	parts, err := io.ReadAll(unzipped)
	if err != nil {
		f.Fatal(err)
	}
	for _, at := range []int{0, len(first) - 2, len(first), seed.Len() / 2, seed.Len() - 1} {
		f.Add(parts, uint(at))
	}

	zipper := gzip.NewWriter(nil)
	f.Fuzz(func(t *testing.T, parts []byte, at uint) {
		sealed := bytes.NewBufferString(first)
		zipper.Reset(sealed)
		if _, err := zipper.Write(parts); errors.Join(err, zipper.Close()) != nil {
			t.Fatal("cannot compress")
		}
		sum := sha256.Sum256(sealed.Bytes())
		sound, err := rewrite(t, path, append(sealed.Bytes(), sum[:]...))
		if err != nil {
			return
		}
		if again, err := rewrite(t, path, sound); err != nil || !bytes.Equal(again, sound) {
			t.Fatalf("it does not come back the same: %v", err)
		}
		at %= uint(len(sound))
		sound[at] ^= 1
		for _, damaged := range [][]byte{sound, sound[:at]} {
			if _, err := rewrite(t, path, damaged); err == nil {
				t.Errorf("%d of %d bytes were taken, with damage at %d", len(damaged), len(sound), at)
			}
		}
	})
}
