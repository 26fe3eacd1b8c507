package starter

import "syscall"

// search looks for a program as execvp does. It makes one path at a time, since a long name in a long PATH would make gigabytes.
type search struct {
	name string
	dirs string // each ends in a colon
	path []byte
}

func newSearch(name string, environment []string) *search {
	const prefix = "PATH="
	s := &search{name: name, dirs: ".:", path: make([]byte, 0, syscall.PathMax)}
	for _, entry := range environment {
		if len(entry) > len(prefix) && entry[:len(prefix)] == prefix {
			s.dirs = entry[len(prefix):] + ":.:"
		}
	}
	return s
}

// exec goes on past a program that is missing or forbidden. It allocates nothing.
func (s *search) exec(args, env []*byte) (errno syscall.Errno) {
	forbidden, start := false, 0
	for end := range len(s.dirs) {
		if s.dirs[end] != ':' {
			continue
		}
		errno, start = s.execIn(s.dirs[start:end], args, env), end+1
		if errno != syscall.ENOENT && errno != syscall.ENOTDIR && errno != syscall.ENAMETOOLONG && errno != syscall.EACCES {
			return errno
		}
		forbidden = forbidden || errno == syscall.EACCES
	}
	if forbidden {
		return syscall.EACCES
	}
	return errno
}

func (s *search) execIn(dir string, args, env []*byte) syscall.Errno {
	if dir == "" {
		dir = "."
	}
	if len(dir)+len(s.name)+2 > cap(s.path) {
		return syscall.ENAMETOOLONG
	}
	s.path = append(append(s.path[:0], dir...), '/')
	s.path = append(append(s.path, s.name...), 0)
	return exec(&s.path[0], args, env)
}
