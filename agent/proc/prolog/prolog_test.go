package prolog

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func writeProlog(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "prolog")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// slowReader lets the prolog go on at its first line, and then takes longer than outputWait over that.
type slowReader struct{ gate string }

func (s slowReader) Write(line []byte) (int, error) {
	err := os.WriteFile(s.gate, []byte("\n"), 0o600)
	<-time.After(2 * outputWait)
	return len(line), err
}

func TestASlowReaderLosesNoVariable(t *testing.T) {
	path := writeProlog(t, `mkfifo "$0.gate"; echo print one; read -r _ < "$0.gate"; echo export A=1`)
	if got, _, err := run(path, nil, []string{"PATH=" + os.Getenv("PATH")}, slowReader{path + ".gate"}); err != nil || !slices.Equal(got, []string{"A=1"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestStandardErrorIsNotObeyed(t *testing.T) {
	path := writeProlog(t, `echo export B=1 >&2; printf 'loading... ' >&2; echo export A=1`)
	if got, _, err := run(path, nil, nil, io.Discard); err != nil || !slices.Equal(got, []string{"A=1"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAMissingInterpreterIsNotAMissingProlog(t *testing.T) {
	path := filepath.Join(t.TempDir(), "prolog")
	if _, _, err := run(path, nil, nil, io.Discard); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing prolog gives %v", err)
	}
	if err := os.WriteFile(path, []byte("#!/bin/sh\r\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	if _, _, err := run(path, nil, nil, io.Discard); !errors.Is(err, ErrNoInterpreter) {
		t.Errorf("a prolog with CRLF gives %v", err)
	}
}
