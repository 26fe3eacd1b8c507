package slurmconf

import (
	"fmt"
	"strings"
)

// ImportNodes converts one NodeName line, and opens no file. Its result's document has only the key nodes. The source stands
// for the line's place in errors and notes.
func ImportNodes(source, text string) (*Result, error) {
	m := newImporter(source)
	settings, err := m.split(m.main, strings.TrimSpace(text))
	if err != nil {
		return nil, err
	}
	if len(settings) == 0 || settings[0].key != "nodename" || settings[0].is("default") {
		return nil, fmt.Errorf("%s: the line must begin with NodeName=HOSTS", source)
	}
	m.addNodes([]scope{m.scopeOf(settings)}, devices{})
	if m.err != nil {
		return nil, m.err
	}
	meaning, err := m.out.check()
	if err != nil {
		return nil, err
	}
	m.noteRest(m.settings)
	return &Result{Document: m.out.text.Bytes(), Meaning: meaning, Nodes: len(m.nodes), CPUs: m.cpus, Report: m.report()}, nil
}
