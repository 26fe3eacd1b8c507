package receiver

import (
	"bufio"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/quorate/quorate/rpc/peer"
)

func send(t *testing.T, header *peer.FileHeader, block *peer.SendFileRequest) error {
	t.Helper()
	var input bytes.Buffer
	for _, request := range []*peer.SendFileRequest{{Header: header}, block} {
		if _, err := protodelim.MarshalTo(&input, request); err != nil {
			t.Fatal(err)
		}
	}
	return receive(bufio.NewReader(&input))
}

func TestAFileThatFailsLeavesTheOldOneAndNothingElse(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	header := func(replace bool) *peer.FileHeader {
		return &peer.FileHeader{Path: []byte(path), Size: 3, Mode: 0o600, Replace: replace}
	}
	for name, block := range map[string]*peer.SendFileRequest{
		"short": {Data: []byte("ne")}, "long": {Data: []byte("newer")}, "damaged": {Data: []byte{0xff, 0xff}, Compressed: true},
	} {
		if send(t, header(true), block) == nil {
			t.Errorf("a %s file was accepted", name)
		}
	}
	if err := send(t, header(false), &peer.SendFileRequest{Data: []byte("new")}); !errors.Is(err, unix.EEXIST) {
		t.Errorf("another file of the same name got %v", err)
	}
	if err := send(t, header(false), &peer.SendFileRequest{Data: []byte("old")}); err != nil {
		t.Errorf("an equal file got %v", err)
	}
	entries, _ := os.ReadDir(dir)
	if content, _ := os.ReadFile(path); string(content) != "old" || len(entries) != 1 {
		t.Errorf("the file has %q, and the directory %v", content, entries)
	}
}
