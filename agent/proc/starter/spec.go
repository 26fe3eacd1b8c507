package starter

import (
	"syscall"
	"unsafe"
)

// Spec is what a starter does.
type Spec struct {
	// Cgroups are files to which it writes "0", and so enters a cgroup.
	Cgroups []string
	// CPUs is the mask for sched_setaffinity. Empty leaves the affinity as it is.
	CPUs []uint64
	// MemoryMode and MemoryNodes are the arguments of set_mempolicy. A mode of zero leaves the policy as it is.
	MemoryMode  uint32
	MemoryNodes []uint64
	// User is nil for the parent's user.
	User *syscall.Credential
	// Limits must include that on open files, which Go raises as it starts.
	Limits []Limit
	// Parent is the id of the process whose death kills the program.
	Parent uint32

	// Dirs, if there are any, are tried in turn as the working directory.
	Dirs []string
	// Path is the program. With Search, it is a name to look for in the PATH of Env, and then in the working directory.
	Path      string
	Search    bool
	Args, Env []string
	// Continued says that the program execs a second starter, which takes another Spec from the same socket.
	Continued bool

	// Prologs are for package prolog, which stands between two starters. They get PrologEnv beside Env.
	Prologs, PrologEnv []string
	// Complaint, if it is set, says that the parent no longer listens. A failure then goes to standard error, after this text.
	Complaint string
}

// Limit is the arguments of setrlimit.
type Limit struct {
	Resource uint64
	Value    syscall.Rlimit
}

// Encode returns what to send to a starter. Both ends are the same binary, so values go as they lie in memory.
func (s *Spec) Encode() []byte {
	var user []uint32
	if s.User != nil {
		user = append([]uint32{s.User.Uid, s.User.Gid}, s.User.Groups...)
	}
	var b []byte
	b = put(b, []uint32{s.MemoryMode, s.Parent, bit(s.Continued), bit(s.Search)})
	b = put(b, []byte(s.Path))
	b = put(b, []byte(s.Complaint))
	b = put(b, s.CPUs)
	b = put(b, s.MemoryNodes)
	b = put(b, user)
	b = put(b, s.Limits)
	for _, list := range [][]string{s.Cgroups, s.Dirs, s.Args, s.Env, s.Prologs, s.PrologEnv} {
		b = put(b, []uint32{uint32(len(list))})
		for _, text := range list {
			b = put(b, []byte(text))
		}
	}
	return put(nil, b) // With its length before it, a starter never acts on part of it.
}

func bit(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}

func decode(b []byte) *Spec {
	numbers := take[uint32](&b)
	s := &Spec{MemoryMode: numbers[0], Parent: numbers[1], Continued: numbers[2] != 0, Search: numbers[3] != 0}
	s.Path = string(take[byte](&b))
	s.Complaint = string(take[byte](&b))
	s.CPUs = take[uint64](&b)
	s.MemoryNodes = take[uint64](&b)
	if user := take[uint32](&b); len(user) > 0 {
		s.User = &syscall.Credential{Uid: user[0], Gid: user[1], Groups: user[2:]}
	}
	s.Limits = take[Limit](&b)
	s.Cgroups = takeStrings(&b)
	s.Dirs = takeStrings(&b)
	s.Args = takeStrings(&b)
	s.Env = takeStrings(&b)
	s.Prologs = takeStrings(&b)
	s.PrologEnv = takeStrings(&b)
	return s
}

// plain is the types that hold no pointer.
type plain interface {
	byte | uint32 | uint64 | Limit
}

func bytesOf[T plain](values []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(one)))
}

// put appends a count and that many values.
func put[T plain](b []byte, values []T) []byte {
	b = append(b, bytesOf([]uint32{uint32(len(values))})...)
	return append(b, bytesOf(values)...)
}

// take removes from the start of b what put has appended.
func take[T plain](b *[]byte) []T {
	count := make([]uint32, 1)
	*b = (*b)[copy(bytesOf(count), *b):]
	values := make([]T, count[0])
	*b = (*b)[copy(bytesOf(values), *b):]
	return values
}

func takeStrings(b *[]byte) []string {
	list := make([]string, take[uint32](b)[0])
	for i := range list {
		list[i] = string(take[byte](b))
	}
	return list
}
