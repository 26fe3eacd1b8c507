package launch

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc/x11"
)

const realCookie = "the real cookie."

// opening is the request with which a client that has this cookie of 16 bytes opens a connection.
func opening(cookie string) string {
	return "l\x00\x0b\x00\x00\x00\x12\x00\x10\x00\x00\x00MIT-MAGIC-COOKIE-1\x00\x00" + cookie
}

// mockXServer returns the number of a display on the loopback address. It echoes all that follows an opening with realCookie.
func mockXServer(t *testing.T) int {
	t.Helper()
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				got := make([]byte, len(opening(realCookie)))
				if _, err := io.ReadFull(conn, got); err == nil && string(got) == opening(realCookie) {
					_, _ = io.Copy(conn, conn) // The client checks what comes back.
				}
			}()
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port - x11.FirstPort
}

// jobDisplay is what a task has found in its variables.
type jobDisplay struct {
	x11.Display
	authority string
}

func readDisplay(t *testing.T, from *bufio.Reader) jobDisplay {
	t.Helper()
	line, _ := from.ReadString('\n') // What is missing shows below.
	name, authority, _ := strings.Cut(strings.TrimSpace(line), " ")
	display, err := x11.ParseDisplay(name)
	if err != nil || display.Host != "127.0.0.1" {
		t.Fatalf("a task has printed %q", line)
	}
	return jobDisplay{display, authority}
}

// open connects as an X client with a cookie, or with that of the job's file if it is empty.
func (d jobDisplay) open(t *testing.T, cookie string) net.Conn {
	t.Helper()
	conn, err := d.Dial(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	if cookie == "" {
		file, err := os.ReadFile(d.authority)
		if info, _ := os.Stat(d.authority); err != nil || info.Mode() != 0o600 || bytes.Contains(file, []byte(realCookie)) {
			t.Fatalf("%s is not private, or has the real cookie: %v", d.authority, err)
		}
		cookie = string(x11.FindCookie(file, "any host", conn.RemoteAddr(), d.Number))
	}
	fmt.Fprint(conn, opening(cookie))
	return conn
}

func expectEcho(t *testing.T, conn net.Conn) {
	t.Helper()
	sent := bytes.Repeat([]byte("a request "), 50_000)
	go func() { _, _ = conn.Write(sent) }() // A failure shows below.
	got := make([]byte, len(sent))
	if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("the X server's answers have not come back whole: %v", err)
	}
}

func testDisplays(t *testing.T, c *harness.Cluster) {
	host, _ := os.Hostname() // The commands would get the same.
	number := mockXServer(t)
	cookies := c.WriteFile("cookies", string(x11.Authority(host, number+1, []byte("another cookie..")))+string(x11.Authority(host, number, []byte(realCookie))))
	withDisplay := fmt.Sprintf("DISPLAY=127.0.0.1:%d.0 XAUTHORITY=%s ", number, cookies)
	expectShell(t, c, allocate(t, c, "-N2"), []shellCase{
		{line: "DISPLAY= srun --x11 true", stderr: "DISPLAY is not set", code: 1},
		{line: "DISPLAY=nonsense salloc --x11 true", stderr: `"nonsense" is not a display`, code: 1},
		{line: "DISPLAY=$PWD/none:0 srun --x11 true", stderr: "cannot reach the display", code: 1},
		{line: withDisplay + "salloc --x11 --no-shell", stderr: "cannot go with --no-shell", code: 1},
		{line: "sbatch --x11 --wrap true", stderr: "--x11 is not supported", code: 255},
		{line: withDisplay + "srun -N2 --x11=last -l printenv XAUTHORITY | sort", stdout: "0: .*/cookies\n1: .*Xauthority.*\n"},
		// In a job, only the step that asks gets it.
		{line: withDisplay + "srun --jobid $JOB -N1 --x11 sh -c 'echo $XAUTHORITY; XAUTHORITY=unchanged srun --overlap printenv XAUTHORITY'", stdout: ".*Xauthority.*\n(unchanged\n)+"},
	}...)

	input, output, _, status := background(t, c, "/bin/sh", "-c", withDisplay+`exec salloc -Q -N2 --x11 srun sh -c 'echo $DISPLAY $XAUTHORITY; read line'`)
	displays := []jobDisplay{readDisplay(t, output), readDisplay(t, output)}
	var conns []net.Conn
	for _, display := range displays {
		conns = append(conns, display.open(t, ""), display.open(t, ""))
		if answer, _ := io.ReadAll(display.open(t, realCookie)); len(answer) == 0 || answer[0] != 0 || !bytes.Contains(answer, []byte("XAUTHORITY")) {
			t.Errorf("a client without the job's cookie has got %q", answer)
		}
	}
	for _, conn := range conns {
		expectEcho(t, conn)
	}
	fmt.Fprintln(input)
	if code := status(); code != 0 {
		t.Errorf("salloc has exited with %d", code)
	}
	for _, conn := range conns {
		if rest, _ := io.ReadAll(conn); len(rest) > 0 {
			t.Errorf("a connection has got %q at its end", rest)
		}
	}
	for _, display := range displays {
		harness.Await(t, "the removal of "+display.authority, func() bool {
			_, err := os.Stat(display.authority)
			return os.IsNotExist(err)
		})
	}
}
