package ops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/server/backup"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the state and the history of a running cluster",
		Long: `Save the state and the history of a running cluster.

The file holds every queued job's script and environment, so only its owner may read it. An older
backup there is replaced once the new one has been checked.`,
		Args: cobra.ExactArgs(1),
	}
	keys := cmd.Flags().Bool("keys", false, "include the cluster's keys, for rebuilding it from nothing")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, args []string) error {
		path := args[0]
		if err := checkTarget(path); err != nil {
			return err
		}
		temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
		if err != nil {
			return fmt.Errorf("write beside %s: %w", path, errors.Unwrap(err))
		}
		defer func() { _ = os.Remove(temp.Name()) }() // it is gone if it was renamed
		defer temp.Close()
		if err := whileUnreachable(cmd.Context(), func() error { return download(cmd.Context(), cluster, *keys, temp) }); err != nil {
			return err
		}
		checked, err := checkBackup(temp.Name())
		if err != nil {
			return err
		}
		if err := errors.Join(checked.Close(), os.Rename(temp.Name(), path)); err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Saved %s: %s.\n", path, checked)
		return err
	})
	return cmd
}

// checkTarget refuses a path at which a backup would overwrite something else, or that is probably a mistake.
func checkTarget(path string) error {
	if path == "-" {
		return errors.New("a backup is read back once it is written, so it needs a file rather than standard output")
	}
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > 0) {
		if err := backup.Recognize(path); err != nil {
			return fmt.Errorf("%s is left as it is: %w", path, err)
		}
	}
	return nil
}

// whileUnreachable retries a streaming call while the cluster cannot be reached. The client retries other calls by
// itself, but not streams.
func whileUnreachable(ctx context.Context, stream func() error) (err error) {
	_ = poll(ctx, client.DefaultPatience, func() error { // err has the outcome
		err = stream()
		if client.Unreachable(err) {
			return err
		}
		return nil
	})
	return err
}

func download(ctx context.Context, cluster *client.Client, keys bool, file *os.File) error {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if err := file.Truncate(0); err != nil {
		return err
	}
	stream, err := cluster.Backup(ctx, &rpc.BackupRequest{Keys: keys})
	for err == nil {
		var piece *rpc.BackupResponse
		piece, err = stream.Recv()
		if err == nil {
			_, err = file.Write(piece.Data)
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return file.Sync()
}

// checkedBackup is an open backup, all of which has been read.
type checkedBackup struct {
	*backup.File
	state    *fsm.State
	archives int
}

func checkBackup(path string) (*checkedBackup, error) {
	file, err := backup.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	checked := &checkedBackup{File: file}
	checked.state, checked.archives, err = file.Check()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	return checked, nil
}

func (b *checkedBackup) String() string {
	pending, running := b.state.JobCounts()
	text := fmt.Sprintf("cluster %s at %s, with %d jobs pending, %d running and %d in the history", console.Printable(b.state.Config().Name),
		time.Unix(0, b.Manifest.Time).Format(time.DateTime), pending, running, b.archives)
	if b.Manifest.Keys != nil {
		text += ", and its keys"
	}
	return text
}
