package starter

import (
	"os"
	"strconv"
	"syscall"
	"unsafe"
)

// Name is a starter's first argument.
const Name = "job-starter"

// Args returns the arguments of a starter whose socket has this descriptor.
func Args(socket int) []string { return []string{Name, strconv.Itoa(socket)} }

// SecondArgs returns the command of a second starter.
func SecondArgs(socket int) []string { return []string{Binary(socket), Name, strconv.Itoa(socket)} }

// Binary returns the path of this binary for what follows a first starter. A container does not have it, so it is run from the
// descriptor after the socket's.
func Binary(socket int) string { return "/proc/self/fd/" + strconv.Itoa(socket+1) }

// Matches reports whether arguments have the form of a first or a second starter's.
func Matches(args []string) bool {
	count := len(args)
	return (count == 2 || count == 3) && args[count-2] == Name
}

// Environment keeps Go's runtime from starting more threads than it must, and from sending the process signals.
func Environment() []string {
	return []string{"GOMAXPROCS=1", "GOGC=off", "GODEBUG=asyncpreemptoff=1,containermaxprocs=0,updatemaxprocs=0"}
}

// EnterDirectory is the Action of a starter that could enter none of its Dirs.
const EnterDirectory = "enter the working directory"

// Failure says why a starter did not become its program.
type Failure struct {
	// Action is what it could not do, such as "become the user". It is empty if that was the exec.
	Action string
	Errno  syscall.Errno
}

// Answer reads all that a starter has sent by the time that its socket is closed. A starter sends one byte once it has its
// Spec, and after that only a failure.
func Answer(b []byte) (began bool, failure *Failure) {
	if len(b) <= 1 {
		return len(b) == 1, nil
	}
	return true, &Failure{Errno: syscall.Errno(b[1]), Action: string(b[2:])}
}

// Initialization runs on the main thread. The calls below change only that thread, and the exec ends the others.
func init() {
	if !Matches(os.Args) {
		return
	}
	count := len(os.Args)
	socket, err := strconv.Atoi(os.Args[count-1])
	if err != nil || count == 3 && os.Args[0] != Binary(socket) {
		return
	}
	if count == 3 {
		syscall.CloseOnExec(socket + 1)
	}
	spec := Accept(socket)
	if spec == nil {
		syscall.Exit(127)
	}
	// The limits may leave no room to allocate this later.
	answer := make([]byte, 0, 2*syscall.PathMax)
	if !spec.Continued {
		syscall.CloseOnExec(socket)
	}
	action, errno := run(spec)
	if spec.Complaint != "" {
		complain(answer, spec, action, errno)
	}
	_, _ = syscall.Write(socket, append(append(answer, byte(errno)), action...))
	syscall.Exit(127)
}

// complain says on standard error what the parent would have said of a failure, and exits as a task that could not be run does.
func complain(line []byte, s *Spec, action string, errno syscall.Errno) {
	line = append(line, s.Complaint...)
	status := 1
	if action == "" {
		line = append(append(line, "execve(): "...), s.Path[:min(len(s.Path), syscall.PathMax)]...)
		status = int(errno)
	} else {
		line = append(append(line, "cannot "...), action...)
	}
	line = append(line, ": "...)
	first := len(line)
	line = append(line, errno.Error()...)
	line[first] &^= 'a' - 'A' // Tools match the C library's texts, which begin with a capital.
	_, _ = syscall.Write(syscall.Stderr, append(line, '\n'))
	syscall.Exit(status)
}

// Accept takes a Spec from a socket, and tells the parent so. It returns nil if the socket ends first.
func Accept(socket int) *Spec {
	message := receive(socket)
	if message == nil {
		return nil
	}
	_, _ = syscall.Write(socket, []byte{0}) // If the parent has died, run finds that out.
	return decode(message)
}

// receive returns an encoded Spec without its length, or nil if the socket ends first.
func receive(socket int) []byte {
	length := make([]uint32, 1)
	if !readFull(socket, bytesOf(length)) {
		return nil
	}
	message := make([]byte, length[0])
	if !readFull(socket, message) {
		return nil
	}
	return message
}

func readFull(fd int, b []byte) bool {
	for len(b) > 0 {
		n, err := syscall.Read(fd, b)
		if n <= 0 && err != syscall.EINTR {
			return false
		}
		b = b[max(n, 0):]
	}
	return true
}

// run returns only if it fails.
func run(s *Spec) (action string, errno syscall.Errno) {
	path, pathErr := syscall.BytePtrFromString(s.Path)
	args, argsErr := syscall.SlicePtrFromStrings(s.Args)
	env, envErr := syscall.SlicePtrFromStrings(s.Env)
	if pathErr != nil || argsErr != nil || envErr != nil {
		return "", syscall.EINVAL
	}
	var program *search
	if s.Search {
		program = newSearch(s.Path, s.Env)
	}
	for _, file := range s.Cgroups {
		if errno := enter(file); errno != 0 {
			return "enter the cgroup by " + file, errno
		}
	}
	if errno := setAffinity(s.CPUs); errno != 0 {
		return "bind the process to its CPUs", errno
	}
	if errno := setMemoryPolicy(s.MemoryMode, s.MemoryNodes); errno != 0 {
		return "bind the process to its NUMA nodes", errno
	}
	if errno := become(s.User); errno != 0 {
		return "become the user", errno
	}
	if errno := enterFirst(s.Dirs); errno != 0 {
		return EnterDirectory, errno
	}
	// A change of user has cleared this.
	_, _, errno = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_PDEATHSIG, uintptr(syscall.SIGKILL), 0)
	if errno == 0 && syscall.Getppid() != int(s.Parent) {
		errno = syscall.ESRCH
	}
	if errno != 0 {
		return "tie the process to its parent", errno
	}
	// Nothing is allocated from here on, since a limit on memory may be less than Go has reserved.
	for i := range s.Limits {
		limit := &s.Limits[i]
		_, _, errno = syscall.RawSyscall6(syscall.SYS_PRLIMIT64, 0, uintptr(limit.Resource), uintptr(unsafe.Pointer(&limit.Value)), 0, 0, 0)
		if errno != 0 {
			return "set a resource limit", errno
		}
	}
	if program != nil {
		return "", program.exec(args, env)
	}
	return "", exec(path, args, env)
}

func exec(path *byte, args, env []*byte) syscall.Errno {
	_, _, errno := syscall.RawSyscall(syscall.SYS_EXECVE,
		uintptr(unsafe.Pointer(path)), uintptr(unsafe.Pointer(&args[0])), uintptr(unsafe.Pointer(&env[0])))
	return errno
}

func enterFirst(dirs []string) (errno syscall.Errno) {
	for _, dir := range dirs {
		errno, _ = syscall.Chdir(dir).(syscall.Errno) //nolint:errorlint // A system call's error is never wrapped.
		if errno == 0 {
			break
		}
	}
	return errno
}

func enter(file string) syscall.Errno {
	fd, err := syscall.Open(file, syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
	if err == nil {
		_, err = syscall.Write(fd, []byte("0")) // The exec closes it.
	}
	errno, _ := err.(syscall.Errno) //nolint:errorlint // A system call's error is never wrapped.
	return errno
}

// setAffinity also fails if the kernel has left out some CPU, as it does with one that is offline or outside the cpuset.
func setAffinity(mask []uint64) syscall.Errno {
	if len(mask) == 0 {
		return 0
	}
	_, _, errno := syscall.RawSyscall(syscall.SYS_SCHED_SETAFFINITY, 0, uintptr(8*len(mask)), uintptr(unsafe.Pointer(&mask[0])))
	if errno != 0 {
		return errno
	}
	const mostCPUs = 8192 // that Linux can be built for
	got := make([]uint64, max(len(mask), mostCPUs/64))
	_, _, errno = syscall.RawSyscall(syscall.SYS_SCHED_GETAFFINITY, 0, uintptr(8*len(got)), uintptr(unsafe.Pointer(&got[0])))
	if errno == 0 && string(bytesOf(got[:len(mask)])) != string(bytesOf(mask)) {
		return syscall.EINVAL
	}
	return errno
}

func setMemoryPolicy(mode uint32, nodes []uint64) syscall.Errno {
	if mode == 0 {
		return 0
	}
	// The kernel reads one bit fewer than it is told.
	_, _, errno := syscall.RawSyscall(syscall.SYS_SET_MEMPOLICY, uintptr(mode), uintptr(unsafe.Pointer(unsafe.SliceData(nodes))), uintptr(64*len(nodes)+1))
	return errno
}

func become(user *syscall.Credential) syscall.Errno {
	if user == nil {
		return 0
	}
	_, _, errno := syscall.RawSyscall(syscall.SYS_SETGROUPS, uintptr(len(user.Groups)), uintptr(unsafe.Pointer(unsafe.SliceData(user.Groups))), 0)
	if errno == 0 {
		_, _, errno = syscall.RawSyscall(syscall.SYS_SETGID, uintptr(user.Gid), 0, 0)
	}
	if errno == 0 {
		_, _, errno = syscall.RawSyscall(syscall.SYS_SETUID, uintptr(user.Uid), 0, 0)
	}
	return errno
}
