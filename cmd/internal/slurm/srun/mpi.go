package srun

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"

	"github.com/quorate/quorate/rpc/peer"
)

// mpiTypes is the answer to --mpi=list.
const mpiTypes = "MPI plugin types are...\n\tnone\n\tpmi2\n\tpmix\n"

// pmixType also matches the names that pick a version of the server's library. Any version serves the clients of the others.
var pmixType = regexp.MustCompile(`^pmix(_v[1-9])?$`)

func parseMPI(value string) (string, error) {
	value = strings.ToLower(value)
	switch {
	case value == "none" || value == "pmi2" || value == "list":
		return value, nil
	case value == "help":
		return "list", nil
	case pmixType.MatchString(value):
		return "pmix", nil
	}
	return "", fmt.Errorf("%.40q is not a type of MPI: the types are pmix, pmi2 and none", value)
}

// servesPMI reports whether the tasks get PMI-1 and PMI-2. A shell at a terminal does not unless it asks, since a program that is
// started from it would wait for the other tasks.
func (s *command) servesPMI() bool {
	return s.mpi != "none" && (s.mpi != "" || !s.pty)
}

// pmix returns nil if the tasks get no PMIx. The daemons of mpirun serve it to their own ranks.
func (s *command) pmix() *peer.Pmix {
	required := s.mpi == "pmix"
	if !required && (s.mpi != "" || s.pty || s.startsMPIDaemons()) {
		return nil
	}
	return &peer.Pmix{Secret: rand.Text(), Required: required}
}
