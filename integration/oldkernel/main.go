// Command oldkernel runs a program with every system call that is newer than Linux 4.18 denied, as a kernel that lacks
// it would. The denial passes to all that the program starts. make test-old-kernel gives it to go test -exec.
//
// Usage:
//
//	oldkernel PROGRAM [ARGUMENT...]
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// newest is the call that Linux 4.18 added last. Later ones have higher numbers.
const newest = unix.SYS_RSEQ

func main() {
	log.SetFlags(0)
	log.SetPrefix("oldkernel: ")
	if len(os.Args) < 2 {
		log.Fatal("name a program to run")
	}
	runtime.LockOSThread() // The filter is this thread's, and so must the exec be.
	if err := errors.Join(deny(), check()); err != nil {
		log.Fatal(err)
	}
	log.Fatalf("%s: %v", os.Args[1], unix.Exec(os.Args[1], os.Args[1:], os.Environ()))
}

func deny() error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: 0}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JGT | unix.BPF_K, K: newest, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	if os.Geteuid() != 0 { // Root need not give up setuid programs.
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return fmt.Errorf("give up new privileges: %w", err)
		}
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program))); errno != 0 {
		return fmt.Errorf("install the filter: %w", errno)
	}
	return nil
}

// check makes some newer calls with arguments that no kernel accepts.
func check() error {
	const invalid = ^uintptr(0)
	for name, number := range map[string]uintptr{
		"pidfd_send_signal": unix.SYS_PIDFD_SEND_SIGNAL, "pidfd_open": unix.SYS_PIDFD_OPEN, "clone3": unix.SYS_CLONE3,
		"close_range": unix.SYS_CLOSE_RANGE, "openat2": unix.SYS_OPENAT2, "faccessat2": unix.SYS_FACCESSAT2,
	} {
		if _, _, errno := unix.Syscall6(number, invalid, invalid, invalid, invalid, 0, 0); errno != unix.ENOSYS {
			return fmt.Errorf("the filter is not in force: %s gave %w", name, errno)
		}
	}
	return nil
}
