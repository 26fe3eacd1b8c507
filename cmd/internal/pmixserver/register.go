package pmixserver

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/step/pmix"
)

// startServer starts the library's server.
func (l *library) startServer(job *pmix.Job, table callbacks) error {
	info, err := l.infos([]attribute{
		{"pmix.srv.nspace", pmix.ServerNamespace},
		{"pmix.srv.rank", rankValue(0)},
		{"pmix.hname", job.Nodes[job.Node]},
		{"pmix.srvr.tmpdir", job.Directory},
		{"pmix.sys.tmpdir", job.Directory},
	})
	if err != nil {
		return err
	}
	module := (*callbacks)(l.calloc(1, unsafe.Sizeof(table)))
	*module = table
	return l.check("PMIx_server_init", l.serverInit(module, info.elements, info.size))
}

// register tells the library of the step and of this node's tasks, and returns the address at which it waits for them.
func (l *library) register(job *pmix.Job) (address string, err error) {
	if err := os.MkdirAll(sessionDir(job), 0o700); err != nil {
		return "", err
	}
	attributes, err := l.describe(job)
	if err != nil {
		return "", err
	}
	info, err := l.infos(attributes)
	if err != nil {
		return "", err
	}
	local := ranksByNode(job)[job.Node]
	if err := l.check("PMIx_server_register_nspace", l.registerNamespace(job.Namespace, int32(len(local)), info.elements, info.size, 0, 0)); err != nil {
		return "", err
	}
	uid, gid := uint32(os.Getuid()), uint32(os.Getgid())
	if job.AsRoot {
		uid, gid = 0, 0
	}
	task := &process{}
	copy(task.namespace[:len(task.namespace)-1], job.Namespace)
	for _, rank := range local {
		task.rank = uint32(rank)
		if err := l.check("PMIx_server_register_client", l.registerClient(task, uid, gid, 0, 0, 0)); err != nil {
			return "", err
		}
	}
	return l.address(task)
}

// address finds the library's address among the variables that it would give a task.
func (l *library) address(task *process) (string, error) {
	var entries **byte
	if err := l.check("PMIx_server_setup_fork", l.setupFork(task, &entries)); err != nil {
		return "", err
	}
	for ; entries != nil && *entries != nil; entries = (**byte)(unsafe.Add(unsafe.Pointer(entries), unsafe.Sizeof(*entries))) {
		entry := unix.BytePtrToString(*entries)
		if _, address, found := strings.Cut(entry, ";tcp4://"); found && strings.HasPrefix(entry, "PMIX_SERVER_URI") {
			return address, nil
		}
	}
	return "", errors.New("PMIx_server_setup_fork gave no address of IPv4")
}

// describe returns what Open MPI needs to know of a step.
func (l *library) describe(job *pmix.Job) ([]attribute, error) {
	byNode := ranksByNode(job)
	lists := make([]string, len(byNode))
	for node, ranks := range byNode {
		lists[node] = join(ranks)
	}
	var nodeMap, rankMap regexValue
	if err := l.check("PMIx_generate_regex", l.generateRegex(strings.Join(job.Nodes, ","), &nodeMap.regex)); err != nil {
		return nil, err
	}
	if err := l.check("PMIx_generate_ppn", l.generatePPN(strings.Join(lists, ";"), &rankMap.regex)); err != nil {
		return nil, err
	}
	size := uint32(len(job.NodeOfRank))
	attributes := []attribute{
		{"pmix.job.size", size},
		{"pmix.univ.size", size},
		{"pmix.max.size", size},
		{"pmix.nmap", nodeMap},
		{"pmix.pmap", rankMap},
		{"pmix.local.size", uint32(len(byNode[job.Node]))},
		{"pmix.lpeers", lists[job.Node]},
		{"pmix.tmpdir", sessionDir(job)},
		{"pmix.nsdir", sessionDir(job)},
		{"pmix.tdir.rmclean", true},
	}
	ofApps, ofRank := describeApps(job)
	attributes = append(attributes, ofApps...)
	for node, ranks := range byNode {
		for local, rank := range ranks {
			attributes = append(attributes, attribute{"pmix.pdata", append([]attribute{
				{"pmix.rank", rankValue(rank)},
				{"pmix.lrank", uint16(local)},
				{"pmix.nrank", uint16(local)},
				{"pmix.nodeid", uint32(node)},
				{"pmix.hname", job.Nodes[node]},
			}, ofRank[rank]...)})
		}
	}
	return attributes, nil
}

// describeApps returns what the step, and each of its tasks, is told of the programs of srun --multi-prog.
func describeApps(job *pmix.Job) (ofStep []attribute, ofRank map[int][]attribute) {
	if job.AppOfRank == nil {
		return []attribute{{"pmix.job.napps", uint32(1)}, {"pmix.appnum", uint32(0)}}, nil
	}
	apps := make([][]int, slices.Max(job.AppOfRank)+1)
	ofRank = map[int][]attribute{}
	for rank, app := range job.AppOfRank {
		ofRank[rank] = []attribute{{"pmix.appnum", uint32(app)}, {"pmix.apprank", rankValue(len(apps[app]))}}
		apps[app] = append(apps[app], rank)
	}
	ofStep = []attribute{{"pmix.job.napps", uint32(len(apps))}}
	for app, ranks := range apps {
		if len(ranks) > 0 {
			ofStep = append(ofStep, attribute{"pmix.app.arr", []attribute{
				{"pmix.appnum", uint32(app)}, {"pmix.app.size", uint32(len(ranks))}, {"pmix.aldr", rankValue(ranks[0])},
			}})
		}
	}
	return ofStep, ofRank
}

// sessionDir is for the tasks' files. Open MPI 4 removes it when it finalizes, so it lies within the step's directory, whose
// name must not become free for another user to take.
func sessionDir(job *pmix.Job) string { return filepath.Join(job.Directory, "session") }

func ranksByNode(job *pmix.Job) [][]int {
	byNode := make([][]int, len(job.Nodes))
	for rank, node := range job.NodeOfRank {
		byNode[node] = append(byNode[node], rank)
	}
	return byNode
}

func join(ranks []int) string {
	texts := make([]string, len(ranks))
	for i, rank := range ranks {
		texts[i] = strconv.Itoa(rank)
	}
	return strings.Join(texts, ",")
}
