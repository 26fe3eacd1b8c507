package pmi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// client is a task's end of the conversation.
type client struct {
	t      *testing.T
	socket *os.File
	in     *bufio.Reader
	framed bool
}

func connect(t *testing.T, server *Server, rank int) *client {
	t.Helper()
	socket, err := server.Connect(rank)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	t.Cleanup(server.Close)
	return &client{t: t, socket: socket, in: bufio.NewReader(socket)}
}

func (c *client) send(request string) {
	if c.framed {
		fmt.Fprintf(c.socket, "%-6d%s", len(request), request)
	} else {
		fmt.Fprintln(c.socket, request)
	}
}

// expect reads one reply. After a hang-up that is "".
func (c *client) expect(want string) {
	c.t.Helper()
	var got string
	if c.framed {
		header, _ := io.ReadAll(io.LimitReader(c.in, lengthWidth))
		length, _ := strconv.ParseInt(strings.TrimSpace(string(header)), 10, 64)
		body, _ := io.ReadAll(io.LimitReader(c.in, length))
		got = string(body)
	} else {
		got, _ = c.in.ReadString('\n')
	}
	got = strings.TrimSuffix(got, "\n")
	if got != want {
		c.t.Fatalf("got  %q\nwant %q", got, want)
	}
}

func (c *client) ask(request, want string) {
	c.t.Helper()
	c.send(request)
	c.expect(want)
}

// threeTasks returns ranks 0 and 1 on one node and rank 2 on another, and the aborts that they cause.
func threeTasks(t *testing.T) ([]*client, <-chan string) {
	aborts := make(chan string, 3)
	mail := []chan []byte{make(chan []byte, 2), make(chan []byte, 2)}
	node := func(index int) *Server {
		return NewServer(Step{
			Name: "7.0", NodeOfRank: []int{0, 0, 1}, Node: index,
			Fence: func(_ context.Context, puts []byte) ([]byte, error) {
				mail[1-index] <- puts
				return slices.Concat(puts, <-mail[index]), nil
			},
			Abort: func(rank, status int, message string) { aborts <- fmt.Sprintf("%d %d %s", rank, status, message) },
		})
	}
	first := node(0)
	return []*client{connect(t, first, 0), connect(t, first, 1), connect(t, node(1), 2)}, aborts
}

func TestPMI1(t *testing.T) {
	tasks, aborts := threeTasks(t)
	c := tasks[2]
	c.ask("cmd=init pmi_version=1 pmi_subversion=1", "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0")
	c.ask("cmd=get_maxes", "cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024")
	c.ask("cmd=get_my_kvsname", "cmd=my_kvsname kvsname=7.0")
	c.ask("cmd=get_universe_size", "cmd=universe_size size=3")
	c.ask("cmd=get kvsname=7.0 key=PMI_process_mapping", "cmd=get_result rc=0 value=(vector,(0,1,2),(1,1,1))")
	for round := range 2 {
		for rank, task := range tasks {
			task.ask(fmt.Sprintf("cmd=get kvsname=7.0 key=-a/[%d]-%d", rank, round), "cmd=get_result rc=-1 msg=no_such_key")
			task.ask(fmt.Sprintf("cmd=put kvsname=7.0 key=-a/[%d]-%d value=r=%[1]d", rank, round), "cmd=put_result rc=0")
			task.send("cmd=barrier_in")
		}
		for _, task := range tasks {
			task.expect("cmd=barrier_out")
			for rank := range tasks {
				task.ask(fmt.Sprintf("cmd=get kvsname=7.0 key=-a/[%d]-%d", rank, round), fmt.Sprint("cmd=get_result rc=0 value=r=", rank))
			}
		}
	}
	c.ask("mcmd=spawn\nnprocs=1\ntotspawns=1\nspawnssofar=1\nendcmd", "cmd=spawn_result rc=-1")
	c.ask("cmd=finalize", "cmd=finalize_ack")
	tasks[1].send("cmd=abort exitcode=5")
	if got := <-aborts; got != "1 5 " {
		t.Errorf("the abort was %q", got)
	}
}

func TestPMI2(t *testing.T) {
	tasks, aborts := threeTasks(t)
	for rank, c := range tasks {
		c.ask("cmd=init pmi_version=2 pmi_subversion=0", "cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0")
		c.framed = true
		c.ask("cmd=fullinit;threaded=FALSE;", fmt.Sprintf(
			"cmd=fullinit-response;rc=0;pmi-version=2;pmi-subversion=0;appnum=0;debugged=FALSE;pmiverbose=FALSE;rank=%d;size=3;", rank))
		c.ask(fmt.Sprintf("cmd=kvs-put;key=k%d;value=a;;b;;;", rank), "cmd=kvs-put-response;rc=0;")
		c.send("cmd=kvs-fence;thrid=9;")
	}
	for _, c := range tasks {
		c.expect("cmd=kvs-fence-response;thrid=9;rc=0;")
		c.ask("cmd=kvs-get;jobid=7.0;srcid=-1;key=k2;", "cmd=kvs-get-response;rc=0;found=TRUE;value=a;;b;;;")
	}
	tasks[0].send("cmd=info-getnodeattr;key=shm;wait=TRUE;")
	tasks[1].ask("cmd=info-putnodeattr;key=shm;value=x;", "cmd=info-putnodeattr-response;rc=0;")
	tasks[0].expect("cmd=info-getnodeattr-response;rc=0;found=TRUE;value=x;")
	tasks[2].ask("cmd=info-getnodeattr;key=shm;wait=FALSE;", "cmd=info-getnodeattr-response;rc=0;found=FALSE;")
	tasks[2].ask("cmd=name-lookup;", "cmd=name-lookup-response;rc=-1;errmsg=Quorate does not support this command;")
	tasks[2].send("cmd=abort;isworld=TRUE;msg=no;")
	if got := <-aborts; got != "2 1 no" {
		t.Errorf("the abort was %q", got)
	}
}

func TestWhatATaskSendsIsBounded(t *testing.T) {
	tasks, _ := threeTasks(t)
	tasks[0].ask("cmd=put key=k value="+strings.Repeat("v", maxValue+1), "cmd=put_result rc=-1 msg=too_large")
	tasks[0].ask(strings.Repeat("x", maxLine), "")
	tasks[1].ask("cmd=nonsense", "")

	s, stored := newStore(Step{}), 0
	for s.put("k", strings.Repeat("v", maxValue)) && stored <= maxPuts {
		stored += maxValue
	}
	if stored > maxPuts || stored < maxPuts/2 {
		t.Errorf("the store took %d bytes", stored)
	}
}

func TestAFailedFenceAbortsTheStep(t *testing.T) {
	aborted := make(chan string, 1)
	connect(t, NewServer(Step{
		NodeOfRank: []int{0, 1},
		Fence:      func(context.Context, []byte) ([]byte, error) { return nil, errors.New("node2 is gone") },
		Abort:      func(_, _ int, message string) { aborted <- message },
	}), 0).ask("cmd=barrier_in", "")
	if message := <-aborted; !strings.Contains(message, "node2 is gone") {
		t.Errorf("the abort says %q", message)
	}
}

func TestProcessMapping(t *testing.T) {
	irregular := make([]int, 400)
	for i := range irregular {
		irregular[i] = 2 * i
	}
	for want, nodeOfRank := range map[string][]int{
		"(vector,(0,1,3))":         {0, 0, 0},
		"(vector,(0,2,1),(0,2,1))": {0, 1, 0, 1},
		"(vector,(0,3,2))":         {0, 0, 1, 1, 2, 2},
		"(vector,(0,2,2),(2,1,1))": {0, 0, 1, 1, 2},
		"(vector,(0,3,1))":         append(slices.Repeat([]int{0, 1, 2}, 1000), 0),
		"":                         irregular,
	} {
		if got := processMapping(nodeOfRank); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
