package ops

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc/auth"
)

// enrolment is the settings of a daemon whose host is becoming a member.
type enrolment struct {
	config.Daemon
	kind      config.Kind
	flags     *pflag.FlagSet // the daemon's own; those that are set go into its file
	path      string
	rejoining bool // the data directory has served an agent, which may still be running
}

func addEnrolmentFlags(flags *pflag.FlagSet) {
	flags.String("name", "", "this host's `NAME` in the cluster (default: the short host name)")
	flags.String("listen", "", "the `HOST[:PORT]` at which other hosts reach this one (default: found from the host's name or routes)")
	flags.String("data-dir", "", "keep keys and state in `DIR` (default: /var/lib/quorate/server or agent)")
	flags.String("settings", "", "write the daemon's settings to `FILE` (default: /etc/quorate/server.yaml or agent.yaml)")
	flags.String("socket", "", "serve this host's users at `PATH`; empty for the second daemon of a host")
}

func newEnrolment(kind config.Kind, given *pflag.FlagSet) (e *enrolment, err error) {
	// With a strict umask, jobs could not enter the directories above the data directory. Key files get their modes
	// explicitly.
	syscall.Umask(0o022)
	e = &enrolment{kind: kind, flags: kind.Flags()}
	given.Visit(func(flag *pflag.Flag) {
		if e.flags.Lookup(flag.Name) != nil {
			err = errors.Join(err, e.flags.Set(flag.Name, flag.Value.String()))
		}
	})
	if err != nil {
		return nil, err
	}
	e.Daemon, e.path, err = kind.Draft(e.flags)
	if err != nil {
		return nil, err
	}
	if err := config.CheckHostName(e.Name); err != nil {
		return nil, fmt.Errorf("this host's name will not do, so give --name: %w", err)
	}
	return e, nil
}

var errNotEmpty = errors.New("is not empty")

// requireEmptyDataDir keeps a new controller from taking the place of one that has state.
func (e *enrolment) requireEmptyDataDir() error {
	entries, err := os.ReadDir(e.DataDir)
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() != "lost+found" }) {
		return fmt.Errorf("%s %w; if the controller in it is of no more use, move it away first", e.DataDir, errNotEmpty)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// requireAgentDataDir refuses a directory that belongs to a controller or to something else, because joining would
// change its mode and its keys.
func (e *enrolment) requireAgentDataDir(replace bool) error {
	if _, err := auth.LoadAuthority(e.KeysDir()); err == nil {
		return fmt.Errorf("%s is a controller's; an agent needs a --data-dir of its own", e.DataDir)
	}
	if creds, err := auth.Load(e.KeysDir()); err == nil && !replace {
		return fmt.Errorf("%s holds the keys of %s %s already; --replace gets new ones", e.KeysDir(), creds.Host.Role, creds.Host.Name)
	}
	for _, own := range []string{filepath.Join(e.KeysDir(), "ca.crt"), filepath.Join(e.DataDir, "agent.lock")} {
		if _, err := os.Stat(own); err == nil {
			e.rejoining = true
			return nil
		}
	}
	if err := e.requireEmptyDataDir(); errors.Is(err, errNotEmpty) {
		return fmt.Errorf("%s holds files that are not an agent's; give a --data-dir of its own, such as one below it", e.DataDir)
	} else if err != nil {
		return err
	}
	return nil
}

// requireAgentSettings keeps an agent from writing over the file of its host's controller.
func (e *enrolment) requireAgentSettings() error {
	flags := e.kind.Flags()
	if err := flags.Set("settings", e.path); err != nil {
		return err
	}
	held, _, err := e.kind.Draft(flags)
	if err != nil || held.ClusterID == "" {
		return err
	}
	if _, err := auth.LoadAuthority(held.KeysDir()); err == nil {
		return fmt.Errorf("%s is a controller's; an agent needs a --settings file of its own", e.path)
	}
	return nil
}

// makeDataDir makes the directory. Jobs read their scripts from below an agent's, so all may enter it.
func (e *enrolment) makeDataDir() error {
	mode := fs.FileMode(0o755)
	if e.kind == config.Server {
		mode = 0o700
	}
	return errors.Join(os.MkdirAll(e.DataDir, 0o755), os.Chmod(e.DataDir, mode))
}

// findAddress picks the daemon's listening address, if no setting gives one. It takes the host's name if that resolves
// to an address which other hosts can reach. Otherwise it takes the local address of the route to a controller.
func (e *enrolment) findAddress(controllers []string) error {
	if e.Listen != "" {
		return nil
	}
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	named, _ := net.LookupIP(host) // an unknown name gives no addresses
	if len(controllers) == 0 && (len(named) == 0 || named[0].IsLoopback()) {
		return fmt.Errorf("the name %s stands for no address at which other hosts could reach this one, so give --listen", host)
	}
	for _, controller := range controllers {
		var route net.Conn
		route, err = net.Dial("udp", controller) // this only picks a route, and sends nothing
		if err != nil {
			continue
		}
		own, _, _ := net.SplitHostPort(route.LocalAddr().String())
		if len(named) == 0 || named[0].String() != own {
			host = own
		}
		err = route.Close()
		break
	}
	if err != nil {
		return fmt.Errorf("find the way to a controller: %w", err)
	}
	e.Listen, err = e.kind.ParseAddress(host)
	return err
}

// prepareFirstController readies the settings and the empty directory of a cluster's only controller.
func (e *enrolment) prepareFirstController() error {
	if err := errors.Join(e.requireEmptyDataDir(), e.findAddress(nil)); err != nil {
		return err
	}
	e.Controllers, e.ClusterID = []config.Controller{{Name: e.Name, Address: e.Listen}}, ""
	return e.requireOwnAddress()
}

// requireOwnAddress refuses an address that the daemon could not listen at, or that does not tell other hosts where to
// reach it.
func (e *enrolment) requireOwnAddress() error {
	host, _, _ := net.SplitHostPort(e.Listen)
	if net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("--listen: other hosts are told this address, so it cannot be %s", host)
	}
	trial, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return fmt.Errorf("%s is not an address of this host: %w", host, err)
	}
	return trial.Close()
}

// save writes the daemon's settings file. Each controller is given as NAME=ADDRESS.
func (e *enrolment) save(clusterID string, controllers ...string) error {
	err := errors.Join(e.flags.Set("name", e.Name), e.flags.Set("listen", e.Listen), e.flags.Set("data-dir", e.DataDir),
		e.flags.Set("cluster-id", clusterID), e.flags.Set("controllers", strings.Join(controllers, ",")))
	if err == nil && e.flags.Changed("socket") && e.Socket != "" { // the daemon will start in another directory
		e.Socket, err = filepath.Abs(e.Socket)
		if err == nil {
			err = e.flags.Set("socket", e.Socket)
		}
	}
	if err != nil {
		return err
	}
	return e.kind.Save(e.flags, e.path)
}

func (e *enrolment) printNextStep(out io.Writer) {
	fmt.Fprintf(out, "Its keys are in %s, and its settings in %s.\n", e.KeysDir(), e.path)
	if e.flags.Changed("settings") {
		fmt.Fprintf(out, "Start it with: quorate %s --settings %s\n", e.kind, e.path)
	} else {
		fmt.Fprintf(out, "Start it with: systemctl enable --now quorate-%s\n", e.kind)
	}
	if e.rejoining {
		fmt.Fprintln(out, "An agent that is running still has its old keys, so restart it, which leaves its jobs alone.")
	}
}

// joinTokens is a token for each role.
type joinTokens struct {
	Controller string    `json:"controller"`
	Node       string    `json:"node"`
	Login      string    `json:"login"`
	ExpireTime time.Time `json:"expire_time"`
}

func firstTokens(authority *auth.Authority, address string) (tokens joinTokens, err error) {
	now := time.Now()
	tokens.ExpireTime = now.Add(auth.InvitationLifetime).Truncate(time.Second)
	invite := func(role auth.Role) string {
		token, cause := authority.Invite(auth.Invitation{Role: role, Controllers: []string{address}, Enrolment: uint64(now.UnixNano())}, tokens.ExpireTime)
		err = errors.Join(err, cause)
		return token
	}
	tokens.Controller, tokens.Node, tokens.Login = invite(auth.RoleController), invite(auth.RoleNode), invite(auth.RoleLogin)
	return tokens, err
}
