package pmi

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
)

// Whatever a task sends, the replies are whole messages, and other nodes learn just what it has put.
func FuzzConversation(f *testing.F) {
	const second = "cmd=init pmi_version=2\n"
	frames := func(requests ...string) (text string) {
		for _, request := range requests {
			text += fmt.Sprintf("%-6d%s", len(request), request)
		}
		return second + text
	}
	f.Add("cmd=init pmi_version=1\ncmd=put key=a value=b=c\ncmd=barrier_in\ncmd=get key=a\ncmd=abort exitcode=-256\n")
	f.Add("mcmd=spawn\ntotspawns=1\nspawnssofar=1\nendcmd\ncmd=lookup_name\n")
	f.Add(frames("cmd=fullinit;thrid=1;;;", "cmd=kvs-put;key=a;value=b;;c d;", "cmd=kvs-get;key=a;", "cmd=finalize;") + "cmd=get key=a\n")
	f.Add(frames("cmd=info-putnodeattr;key=a;value=;", "cmd=info-getnodeattr;key=b;wait=TRUE;", "cmd=kvs-fence;", "cmd=abort;msg=x;"))
	f.Fuzz(func(t *testing.T, sent string) {
		step := Step{Name: "7.0", NodeOfRank: []int{0}, Abort: func(_, status int, _ string) {
			if status < 1 || status > 255 {
				t.Errorf("the step was aborted with status %d", status)
			}
		}}
		elsewhere := newStore(step)
		step.Fence = func(_ context.Context, puts []byte) ([]byte, error) {
			elsewhere.merge(puts)
			return puts, nil
		}
		server := NewServer(step)
		server.Close() // so that no request waits
		var replies bytes.Buffer
		conversation := task{Server: server, in: bufio.NewReaderSize(strings.NewReader(sent), maxLine), out: &replies}
		for conversation.answerLine() == nil {
			continue
		}
		if err := conversation.fence(); err != nil || !maps.Equal(server.store.values, elsewhere.values) {
			t.Errorf("this node has %q, and another %q", server.store.values, elsewhere.values)
		}

		reader := task{in: bufio.NewReaderSize(&replies, maxLine)}
		for next, _ := reader.in.Peek(1); len(next) > 0; next, _ = reader.in.Peek(1) {
			read := reader.readFrame
			if next[0] == 'c' {
				read = reader.readLine
			}
			if reply, err := read(); err != nil || reply["cmd"] == "" {
				t.Fatalf("one reply is %.200q: %v", reply, err)
			}
		}
	})
}
