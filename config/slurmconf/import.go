package slurmconf

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/quorate/quorate/rpc"
)

// maxKeys is the number of different keys that a node or a partition may have, with its defaults.
const maxKeys = 100

// Result is an imported site.
type Result struct {
	Document []byte
	Meaning  *rpc.Config // of the document
	Nodes    int
	CPUs     uint64 // of the nodes whose lines give them
	Report   Report
}

// importer holds what the parts of an import share. It keeps only the first error.
type importer struct {
	reader
	noteSet
	main   Place
	global scope
	out    document
	err    error
	listed int

	nodes     map[string]*node
	nodeNames []string            // in the order of the file
	nodeSets  map[string][]string // by name
	cloud     []string            // the nodes with State=CLOUD
	gpuTypes  map[string][]string // by node; a type that is not known is empty
	cpus      uint64
	hasBlocks bool
	rules     []item
}

func newImporter(path string) *importer {
	return &importer{
		reader:  reader{dir: filepath.Dir(path)},
		noteSet: noteSet{notes: map[noteKey]*Note{}, noted: map[notedAt]bool{}},
		main:    Place{File: path},
		global:  scope{}, nodes: map[string]*node{}, nodeSets: map[string][]string{}, gpuTypes: map[string][]string{},
	}
}

// Import reads a site, given the path of its slurm.conf. A firstJobID other than zero replaces the
// site's FirstJobId.
func Import(path string, firstJobID uint64) (*Result, error) {
	m := newImporter(path)
	lines, err := m.read(path)
	if err != nil {
		return nil, err
	}
	if len(lines) == 0 {
		return nil, fmt.Errorf("%s holds no settings", path)
	}
	records := m.groupLines(lines)

	m.out.line(m.main, "# Made by quorate import.")
	m.cluster(firstJobID)
	m.addNodes(records["nodename"], m.readDevices())
	m.defineNodeSets(records["nodeset"])
	m.addTopology(records["partitionname"])
	m.addPartitions(records["partitionname"])
	m.addPower(records["partitionname"])
	m.submitPlugins()
	m.out.addList("", "submit_rules", m.rules)
	m.noteUnreadFiles()
	if m.err != nil {
		return nil, m.err
	}
	meaning, err := m.out.check()
	if err != nil {
		return nil, err
	}
	for _, s := range m.settings {
		if values := inert[s.key]; !s.claimed && s.is(values...) {
			m.note(s, Unneeded, "Quorate does this in any case")
		}
	}
	m.noteRest(m.settings)
	return &Result{Document: m.out.text.Bytes(), Meaning: meaning, Nodes: len(m.nodes), CPUs: m.cpus, Report: m.report()}, nil
}

// groupLines puts the cluster's settings in m.global, and returns the other lines by their first key, each
// with the defaults that came before it.
func (m *importer) groupLines(lines []line) map[string][]scope {
	records := map[string][]scope{}
	defaults := map[string]scope{"nodename": {}, "partitionname": {}}
	for _, l := range lines {
		head := l[0]
		switch {
		case m.err != nil:
		case defaults[head.key] != nil && head.is("default"):
			head.claimed = true
			maps.Copy(defaults[head.key], m.scopeOf(l[1:]))
			if len(defaults[head.key]) > maxKeys {
				m.fail(head, "it has more than %d settings", maxKeys)
			}
		case defaults[head.key] != nil || head.key == "nodeset":
			record := scope{}
			maps.Copy(record, defaults[head.key])
			maps.Copy(record, m.scopeOf(l))
			m.spend(head, len(record))
			records[head.key] = append(records[head.key], record)
		case head.key == "downnodes" || head.key == "frontendname":
			for _, s := range l[1:] {
				m.note(s, Dropped, "it goes with %s", head.spelled)
			}
		default:
			m.put(m.global, l)
		}
	}
	return records
}

// synonyms gives the usual key for each that Slurm also takes under another name.
var synonyms = map[string]string{"feature": "features", "files": "file", "license": "licenses"}

func (m *importer) scopeOf(l line) scope {
	s := scope{}
	m.put(s, l)
	return s
}

// put adds settings to a scope. If two have the same key, the later one wins.
func (m *importer) put(into scope, l line) {
	for _, s := range l {
		if usual, ok := synonyms[s.key]; ok {
			s.key = usual
		}
		switch earlier := into[s.key]; s.key {
		case "slurmctldhost":
		case "prolog", "epilog", "prologslurmctld", "epilogslurmctld":
			m.note(earlier, Dropped, "only the last of several is carried over; let one program, or for a node one pattern, stand for them all")
		default:
			m.note(earlier, Unneeded, "a later one replaces it")
		}
		into[s.key] = s
	}
}

// readSibling returns the lines of a file in slurm.conf's directory, and whether it exists.
func (m *importer) readSibling(name string) ([]line, bool) {
	if !m.exists(name) || m.err != nil {
		return nil, false
	}
	var lines []line
	lines, m.err = m.read(filepath.Join(m.dir, name))
	return lines, true
}

func (m *importer) exists(name string) bool {
	_, err := os.Lstat(filepath.Join(m.dir, name))
	return !errors.Is(err, fs.ErrNotExist)
}

// absent returns a placeholder setting, for a note about something that the site's files leave out.
func (m *importer) absent(what string) *setting {
	return &setting{Place: m.main, key: what, spelled: what, order: -1}
}

// file returns a placeholder setting, for a note about a whole file beside slurm.conf.
func (m *importer) file(name string) *setting {
	return &setting{Place: Place{File: filepath.Join(m.dir, name)}, key: name, spelled: "the whole file", order: len(m.settings)}
}

func (m *importer) noteUnreadFiles() {
	for name, reason := range map[string]string{
		"cgroup.conf":        "nodes confine jobs to their CPUs, memory and GPUs, unless confine is false",
		"job_submit.lua":     "write what it does as submit_rules",
		"plugstack.conf":     "there are no plugins",
		"job_container.conf": "with private_tmp, a job's own /tmp and /dev/shm are kept in the node's",
	} {
		if m.exists(name) {
			m.note(m.file(name), Dropped, "%s", reason)
		}
	}
}
