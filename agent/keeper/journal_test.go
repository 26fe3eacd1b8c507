package keeper

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

func TestJournalStaysSmallAndShowsDamage(t *testing.T) {
	dir := directory(t.TempDir())
	j, err := openJournal(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	for job := range uint64(50) {
		key := wire.Key{Job: job, Attempt: 1}
		if err := <-j.put(&wire.Record{Report: &peer.Report{Id: key.ID(), Detail: strings.Repeat("x", 100_000)}}); err != nil {
			t.Fatal(err)
		}
		if job != 0 {
			j.forget(key)
		}
	}
	content, err := os.ReadFile(dir.file(journalName))
	if err != nil || len(content) > 2*journalSlack {
		t.Fatalf("the journal has %d bytes: %v", len(content), err)
	}
	records, err := readJournal(dir)
	kept := false
	for _, record := range records {
		kept = kept || record.GetReport().GetId().GetJobId() == 0
	}
	if err != nil || !kept {
		t.Fatalf("the record that was not forgotten is there: %v; error %v", kept, err)
	}

	content[len(content)-1]++
	if err := os.WriteFile(dir.file(journalName), content, 0o600); err != nil {
		t.Fatal(err)
	}
	if left, err := readJournal(dir); err == nil || len(left) != len(records)-1 {
		t.Errorf("read %d of %d records from a damaged journal, with error %v", len(left), len(records), err)
	}
}
