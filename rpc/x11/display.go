package x11

import (
	"context"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
)

// FirstPort is the TCP port of display 0.
const FirstPort = 6000

// Display is where an X server listens.
type Display struct {
	// Host is empty for this host's Unix socket, and may also be the path of another.
	Host   string
	Number int
}

// ParseDisplay reads the value of DISPLAY, which is [HOST]:NUMBER[.SCREEN].
func ParseDisplay(name string) (Display, error) {
	colon := strings.LastIndexByte(name, ':')
	digits, _, _ := strings.Cut(name[colon+1:], ".")
	number, err := strconv.ParseUint(digits, 10, 16)
	if colon < 0 || err != nil || FirstPort+number > math.MaxUint16 {
		return Display{}, fmt.Errorf("%.80q is not a display, such as :0 or localhost:10.0", name)
	}
	host := strings.Trim(name[:colon], "[]")
	if host == "unix" || strings.HasSuffix(host, "/unix") {
		host = ""
	}
	return Display{host, int(number)}, nil
}

// Dial connects to the display.
func (d Display) Dial(ctx context.Context) (net.Conn, error) {
	var dialer net.Dialer
	if strings.HasPrefix(d.Host, "/") {
		return dialer.DialContext(ctx, "unix", fmt.Sprint(d.Host, ":", d.Number))
	}
	if d.Host != "" {
		return dialer.DialContext(ctx, "tcp", net.JoinHostPort(d.Host, strconv.Itoa(FirstPort+d.Number)))
	}
	path := fmt.Sprint("/tmp/.X11-unix/X", d.Number)
	conn, err := dialer.DialContext(ctx, "unix", path)
	if err == nil {
		return conn, nil
	}
	if conn, err := dialer.DialContext(ctx, "unix", "@"+path); err == nil { // This one is found from a private /tmp too.
		return conn, nil
	}
	return nil, err
}
