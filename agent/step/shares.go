package step

import (
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
)

// userBytes is how much of a keeper's memory one user's steps may hold. It has room for the largest fence, stored and in transit.
const userBytes = 3 * peer.MaxFence

// What the parts of a step hold of its keeper.
const (
	// A task has up to three pipes, a PMI socket and a handle on its process, and a buffer for each of its outputs and for PMI.
	taskFiles, taskBytes = 5, 4 * peer.Chunk
	// stepFiles is for a step's cgroup and its PMIx server.
	stepFiles = 4
	// containerFiles is for the pipes of a step's container, and its locks in the store.
	containerFiles = 8
	// reservationBytes is for a step's stream and goroutines on the first node, and placementBytes for each node of its layout.
	reservationBytes, placementBytes = 32 << 10, 256
	// entryBytes is what a nested message or an entry of a list takes once it is decoded.
	entryBytes = 128
)

// decodedSize estimates the memory that a client's message takes.
func decodedSize(message proto.Message) int {
	wire, _ := proto.Marshal(message) // It has been decoded, so it can be encoded.
	entries, packed := quota.CountEntries(wire, message.ProtoReflect().Descriptor())
	return len(wire) + entryBytes*entries + 12*packed // A rank is kept as a uint32, and its node as an int.
}

// holding is some of a keeper's memory and open files.
type holding struct{ bytes, files int }

// shares counts what each user's steps hold of one keeper. Its zero value is empty.
type shares struct {
	mu    sync.Mutex
	byUID map[uint32]holding
	files int // of all users
}

// share is what one step holds. shares.mu guards held and closed.
type share struct {
	shares *shares
	uid    uint32
	node   string

	held   holding
	closed bool
}

// take adds to the share, unless its user has no room. An eighth of the keeper's files is its own, and a user may have three
// quarters of what that and the other users leave.
func (s *share) take(more holding) error {
	s.shares.mu.Lock()
	defer s.shares.mu.Unlock()
	own := s.shares.byUID[s.uid]
	if own.bytes+more.bytes > userBytes {
		return status.Errorf(codes.ResourceExhausted, "the steps of uid %d hold %d MiB of the keeper's memory on %s, and the limit is %d MiB",
			s.uid, own.bytes>>20, s.node, userBytes>>20)
	}
	if more.files > 0 {
		limit := quota.FileLimit()
		if room := (limit - limit/8 - (s.shares.files - own.files)) / 4 * 3; own.files+more.files > room {
			return status.Errorf(codes.ResourceExhausted,
				"the steps of uid %d hold %d files on %s and this one needs %d, where the agent's limit of %d open files allows them %d",
				s.uid, own.files, s.node, more.files, limit, room)
		}
	}
	s.change(more)
	return nil
}

// add is take for what the step holds already.
func (s *share) add(more holding) {
	s.shares.mu.Lock()
	defer s.shares.mu.Unlock()
	s.change(more)
}

func (s *share) giveBack(bytes int) { s.add(holding{bytes: -bytes}) }

// close gives everything back. What is taken or given back later does not count.
func (s *share) close() {
	s.shares.mu.Lock()
	defer s.shares.mu.Unlock()
	s.change(holding{-s.held.bytes, -s.held.files})
	s.closed = true
}

func (s *share) change(by holding) {
	if s.closed {
		return
	}
	if s.shares.byUID == nil {
		s.shares.byUID = map[uint32]holding{}
	}
	own := s.shares.byUID[s.uid]
	s.shares.byUID[s.uid] = holding{own.bytes + by.bytes, own.files + by.files}
	s.shares.files += by.files
	s.held = holding{s.held.bytes + by.bytes, s.held.files + by.files}
}
