package agent

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/durable"
	"github.com/quorate/quorate/agent/keeper"
	"github.com/quorate/quorate/agent/wire"
)

// spool is the directory that holds the node's records: its id, its witnesses and its keepers' directories.
type spool struct {
	dir, id string
}

func openSpool(dataDir string) (spool, error) {
	s := spool{dir: filepath.Join(dataDir, "spool")}
	if err := errors.Join(durable.Mkdir(s.dir), allowTraversal(dataDir)); err != nil {
		return s, err
	}
	path := filepath.Join(s.dir, "id")
	if err := changeIDIfEmpty(dataDir, path); err != nil {
		return s, err
	}
	id, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		id = []byte(rand.Text())
		err = durable.WriteFile(path, id)
	}
	s.id = string(id)
	return s, err
}

// changeIDIfEmpty gives the spool a new id if it holds no keeper's directory. An agent always leaves at least one, so
// they have been lost. Their keepers may still run jobs, out of this agent's reach, and if the id stayed the same the
// leader would believe that those attempts are dead. The id is written in place, which works on a full disk.
func changeIDIfEmpty(dataDir, path string) error {
	found, err := keeper.Find(dataDir)
	if err != nil || len(found) > 0 {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = file.WriteString(rand.Text())
	return errors.Join(err, file.Sync(), file.Close())
}

// allowTraversal lets jobs pass through the data directory on the way to their scripts.
func allowTraversal(dataDir string) error {
	info, err := os.Stat(dataDir)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	return os.Chmod(dataDir, info.Mode()|0o011)
}

func (s spool) witnesses() (*wire.Witnesses, error) {
	saved, path := &wire.Witnesses{}, filepath.Join(s.dir, "witnesses")
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return saved, nil
	}
	if err == nil {
		err = proto.Unmarshal(content, saved)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return saved, nil
}

func (s spool) saveWitnesses(witnesses *wire.Witnesses) error {
	content, err := proto.Marshal(witnesses)
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(s.dir, "witnesses"), content)
}
