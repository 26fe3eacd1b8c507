package config

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/limits"
)

// Kind is a kind of daemon. Its value is the subcommand that runs one.
type Kind string

// The kinds of daemon.
const (
	Server Kind = "server"
	Agent  Kind = "agent"
)

// Each daemon takes up to four ports in a row. The defaults let a controller and an agent share a host.
const (
	serverPort = 7817
	agentPort  = 7827
)

// A setting is one key of a daemon's file, and the flag and the variable of the same name.
type setting struct {
	key      string
	value    string // what stands for the value in help; empty for a switch
	fallback string
	help     string
	set      func(d *Daemon, text string) error
}

func (s setting) flag() string     { return strings.ReplaceAll(s.key, "_", "-") }
func (s setting) variable() string { return "QUORATE_" + strings.ToUpper(s.key) }

func (k Kind) settings() []setting {
	common := []setting{
		{"name", "NAME", "", "this daemon's name, as in its certificate (default: the short host name)", setName},
		{"listen", "HOST:PORT", "", "this daemon's address; it takes PORT and up to three above it", k.setListen},
		{"controllers", "LIST", "", "the controllers to ask first, as [NAME=]HOST[:PORT],...", setControllers},
		{"cluster_id", "ID", "", "refuse a data directory of any other cluster", setClusterID},
		{"data_dir", "DIR", "/var/lib/quorate/" + string(k), "where keys and state are kept", setDataDir},
		{"socket", "PATH", client.DefaultSocket, "the socket for this host's users; empty for none", setSocket},
		{"user_connections", "N", strconv.Itoa(limits.UserConnections), "how many connections one user may have to this daemon", setUserConnections},
		{"user_calls", "N", strconv.Itoa(limits.UserCalls), "how many calls one user may have in progress at this daemon", setUserCalls},
		{"log_level", "LEVEL", "info", "debug, info, warn or error", setLogLevel},
		{"log_format", "FORMAT", "text", "text or json", setLogFormat},
	}
	if k == Server {
		return append(common,
			setting{"http_listen", "[HOST:]PORT", "", "serve metrics and health checks at this address", setHTTPListen},
			setting{"pprof", "", "false", "also serve Go's profiles at http-listen", setPprof},
			setting{"jwt_key_file", "FILE", "", "accept the HS256 tokens that clients sign with this key, for any user", setJWTKeyFile},
			setting{"election_timeout", "DURATION", "150ms", "the silence after which a follower calls an election", setElectionTimeout},
			setting{"snapshot_interval", "DURATION", "30s", "how often the need for a snapshot is checked", setSnapshotInterval},
			setting{"snapshot_entries", "N", "65536", "how many new log entries call for a snapshot", setSnapshotEntries},
			setting{"snapshot_size", "SIZE", "64M", "how much obsolete data in the log and the last snapshot calls for a snapshot", setSnapshotSize},
			setting{"verify_interval", "DURATION", "1h", "how often the leader compares the controllers' states", setVerifyInterval},
			setting{"trailing_entries", "N", "65536", "how many log entries are kept behind a snapshot", setTrailingEntries},
			setting{"trailing_size", "SIZE", "32M", "the most that the entries behind a snapshot may hold", setTrailingSize},
		)
	}
	return append(common,
		setting{"login", "", "false", "offer no resources, only the socket", setLogin},
		setting{"cpus", "N", "", "the CPUs to offer (default: detected)", setCPUs},
		setting{"memory", "SIZE", "", "the memory to offer, in MiB or with a unit (default: detected)", setMemory},
		setting{"gpus", "LIST", "", "the GPUs to offer, as [TYPE:]COUNT,... (default: detected)", setGPUs},
		setting{"sockets", "N", "", "claim a shape with so many sockets (default: detected)", setSockets},
		setting{"cores_per_socket", "N", "", "claim a shape with so many cores in each socket (default: detected)", setCoresPerSocket},
		setting{"threads_per_core", "N", "", "claim a shape with so many threads in each core (default: detected)", setThreadsPerCore},
	)
}

func setName(d *Daemon, text string) error {
	d.Name = text
	return checkName(text, "", maxHostName)
}

func (k Kind) port() int {
	if k == Server {
		return serverPort
	}
	return agentPort
}

func (k Kind) setListen(d *Daemon, text string) (err error) {
	d.Listen, _, err = parseAddress(text, k.port())
	return err
}

func setControllers(d *Daemon, text string) error {
	for _, entry := range splitList(text) {
		name, location, hasName := strings.Cut(entry, "=")
		if !hasName {
			location = entry
		}
		address, host, err := parseAddress(location, serverPort)
		if err != nil {
			return err
		}
		if !hasName && net.ParseIP(host) != nil {
			return fmt.Errorf("%s needs a name, as in ctl1=%[1]s", entry)
		} else if !hasName {
			name, _, _ = strings.Cut(host, ".")
		}
		if err := checkName(name, "", maxHostName); err != nil {
			return err
		}
		if slices.ContainsFunc(d.Controllers, func(c Controller) bool { return c.Name == name || c.Address == address }) {
			return fmt.Errorf("%s repeats the name or the address of another controller", entry)
		}
		d.Controllers = append(d.Controllers, Controller{Name: name, Address: address})
	}
	return nil
}

// parseAddress reads HOST or HOST:PORT.
func parseAddress(text string, defaultPort int) (address, host string, err error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.Trim(text, "[]"), strconv.Itoa(defaultPort)
	}
	if net.ParseIP(host) == nil && checkName(host, "", maxHostName) != nil {
		return "", "", fmt.Errorf("%.80q is not an address such as ctl1:%d or 10.0.0.1", text, defaultPort)
	}
	if number, err := strconv.Atoi(port); err != nil || number < 1 || number > 65532 {
		return "", "", fmt.Errorf("%.80q needs a port from 1 to 65532, since the next three are used as well", text)
	}
	return net.JoinHostPort(host, port), host, nil
}

func splitList(text string) []string {
	return strings.Fields(strings.ReplaceAll(text, ",", " "))
}

func setDataDir(d *Daemon, text string) (err error) {
	d.DataDir, err = filepath.Abs(text)
	return err
}

func setJWTKeyFile(d *Daemon, text string) (err error) {
	d.JWTKeyFile, err = filepath.Abs(text)
	return err
}

func setClusterID(d *Daemon, text string) error {
	d.ClusterID = strings.ToLower(text)
	return nil
}

func setSocket(d *Daemon, text string) error {
	d.Socket = text
	return nil
}

func setUserConnections(d *Daemon, text string) (err error) {
	d.UserConnections, err = parseQuota(text)
	return err
}

func setUserCalls(d *Daemon, text string) (err error) {
	d.UserCalls, err = parseQuota(text)
	return err
}

func parseQuota(text string) (int, error) {
	count, err := parseCount[uint32](text)
	if err == nil && count == 0 {
		return 0, errors.New("the least is 1")
	}
	return int(count), err
}

func setLogLevel(d *Daemon, text string) error {
	if d.LogLevel.UnmarshalText([]byte(text)) != nil {
		return fmt.Errorf("%.40q is not one of debug, info, warn, error", text)
	}
	return nil
}

func setLogFormat(d *Daemon, text string) error {
	d.LogJSON = strings.EqualFold(text, "json")
	if !d.LogJSON && !strings.EqualFold(text, "text") {
		return fmt.Errorf("%.40q is neither text nor json", text)
	}
	return nil
}

func setHTTPListen(d *Daemon, text string) error {
	d.HTTPListen = text
	_, port, err := net.SplitHostPort(text)
	if err != nil {
		port = text
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return fmt.Errorf("%.80q is not a port such as 7821, or an address such as 10.0.0.1:7821", text)
	}
	return nil
}

func setPprof(d *Daemon, text string) (err error) {
	d.Pprof, err = parseBool(text)
	return err
}

func setElectionTimeout(d *Daemon, text string) (err error) {
	d.ElectionTimeout, err = parseRaftDuration(text)
	return err
}

func setSnapshotInterval(d *Daemon, text string) (err error) {
	d.SnapshotInterval, err = parseRaftDuration(text)
	return err
}

func setVerifyInterval(d *Daemon, text string) (err error) {
	d.VerifyInterval, err = parseRaftDuration(text)
	return err
}

func parseRaftDuration(text string) (time.Duration, error) {
	const least = 10 * time.Millisecond
	duration, err := units.ParseDuration(text)
	if err == nil && duration < least {
		return 0, fmt.Errorf("%v is too short; the least is %v", duration, least)
	}
	return duration, err
}

func setSnapshotEntries(d *Daemon, text string) (err error) {
	d.SnapshotEntries, err = parseCount[uint64](text)
	if err == nil && d.SnapshotEntries == 0 {
		return errors.New("the least is 1")
	}
	return err
}

func setTrailingEntries(d *Daemon, text string) (err error) {
	d.TrailingEntries, err = parseCount[uint64](text)
	return err
}

func setSnapshotSize(d *Daemon, text string) (err error) {
	d.SnapshotBytes, err = parseLogSize(text)
	return err
}

func setTrailingSize(d *Daemon, text string) (err error) {
	d.TrailingBytes, err = parseLogSize(text)
	return err
}

func parseLogSize(text string) (bytes int64, err error) {
	mib, err := units.ParseMiB(text)
	if err == nil && (mib < 1 || mib > 1<<20) {
		return 0, fmt.Errorf("%.40q is not between 1M and 1T", text)
	}
	return int64(mib << 20), err
}

func setLogin(d *Daemon, text string) (err error) {
	d.Login, err = parseBool(text)
	return err
}

func setCPUs(d *Daemon, text string) (err error) {
	d.CPUs, err = parseCount[uint32](text)
	if d.CPUs > limits.CPUsPerNode {
		return fmt.Errorf("a node has at most %d CPUs", limits.CPUsPerNode)
	}
	return err
}

func setSockets(d *Daemon, text string) (err error) {
	d.Shape.Sockets, err = parseCount[uint32](text)
	return err
}

func setCoresPerSocket(d *Daemon, text string) (err error) {
	d.Shape.CoresPerSocket, err = parseCount[uint32](text)
	return err
}

func setThreadsPerCore(d *Daemon, text string) (err error) {
	d.Shape.ThreadsPerCore, err = parseCount[uint32](text)
	return err
}

func setMemory(d *Daemon, text string) (err error) {
	d.MemoryMB, err = units.ParseMiB(text)
	return err
}

func setGPUs(d *Daemon, text string) error {
	for _, entry := range splitList(text) {
		model, number, typed := strings.Cut(entry, ":")
		if !typed {
			model, number = "", entry
		} else if err := checkName(model, "+", maxName); err != nil {
			return err
		}
		count, err := parseCount[uint32](number)
		if err != nil {
			return fmt.Errorf("%.40q is not COUNT or TYPE:COUNT", entry)
		}
		if len(d.GPUs)+int(count) > limits.GPUsPerNode {
			return fmt.Errorf("a node has at most %d GPUs", limits.GPUsPerNode)
		}
		d.GPUs = append(d.GPUs, slices.Repeat([]string{model}, int(count))...)
	}
	return nil
}
