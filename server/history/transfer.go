package history

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/server/backup"
)

// ErrBehind means that a store does not hold a state's history yet.
var ErrBehind = errors.New("this controller is still copying the history")

// Holds reports whether the store has every job that has left a state with this history.
func (s *Store) Holds(past fsm.History) bool { return s.ID() == past.ID && s.Index() >= past.Purged }

// Export yields the encoded archive of every job that had finished in a state, for a backup. An error is
// the last thing yielded.
func (s *Store) Export(ctx context.Context, view *fsm.State) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		past := view.History()
		if !s.Holds(past) {
			yield(nil, ErrBehind)
			return
		}
		for at := uint64(0); at < past.Purged; {
			batch, err := s.between(ctx, at, past.Purged)
			if err == nil && s.ID() != past.ID {
				err = ErrBehind
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for _, archive := range batch.Archives {
				if !yield(archive, nil) {
					return
				}
			}
			at = batch.Through
		}
		// A job that has finished again since the state was taken may have lost its row, but is in the state.
		for job := range view.Outbox(0) {
			if !yield(view.Archive(job).Encode(), nil) {
				return
			}
		}
	}
}

// SeedPath returns where a backup must lie for this store to take its history from it, once the state
// has the history with this id. Other controllers copy it from there.
func (s *Store) SeedPath(id uint64) string { return fmt.Sprintf("%s.seed-%d", s.path, id) }

// HasSeed reports whether a backup lies at SeedPath.
func (s *Store) HasSeed(id uint64) bool {
	_, err := os.Stat(s.SeedPath(id))
	return err == nil
}

// RemoveSeeds deletes what restores have left beside the store.
func (s *Store) RemoveSeeds() error {
	entries, err := os.ReadDir(filepath.Dir(s.path))
	for _, entry := range entries {
		if seed, _ := filepath.Match(filepath.Base(s.path)+".seed-*", entry.Name()); seed {
			err = errors.Join(err, os.Remove(filepath.Join(filepath.Dir(s.path), entry.Name())))
		}
	}
	return err
}

// begin replaces the store's history with a state's: with its seed if that is here, or else with nothing.
func (s *Store) begin(ctx context.Context, past fsm.History) error {
	id := past.ID
	seed, err := backup.Open(s.SeedPath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return s.Replace(ctx, id, func(func(*fsm.Archive, error) bool) {})
	} else if err != nil {
		return fmt.Errorf("%s: %w", s.SeedPath(id), err)
	}
	defer seed.Close()
	if err := s.Replace(ctx, id, seed.Archives()); err != nil {
		return err
	}
	if s.Index() < past.Purged {
		// The backup's last jobs had expired, or were requeued. No other controller need be asked for them.
		saved, err := seed.State()
		if err != nil {
			return err
		}
		if err := s.Add(ctx, nil, max(s.Index(), saved.History().Purged)); err != nil {
			return err
		}
	}
	return s.RemoveSeeds()
}
