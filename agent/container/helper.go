package container

import (
	"fmt"
	"os"
)

// A helper is this binary, with helperName and one of the tasks as its first arguments.
const (
	helperName = "job-container"
	digestTask = "digest"
	fetchTask  = "fetch"
	holdTask   = "hold"

	self = "/proc/self/exe"
)

// Intercept runs a helper and exits, if this process was started as one. A program that starts containers must call it first
// thing in main.
func Intercept() {
	if len(os.Args) < 4 || os.Args[1] != helperName {
		return
	}
	_ = os.WriteFile("/proc/self/comm", []byte(helperName), 0) // The name is only for ps.
	var err error
	switch task, args := os.Args[2], os.Args[3:]; {
	case task == digestTask:
		err = printDigest(args[0])
	case task == fetchTask && len(args) == 3:
		err = fetch(Runtime{Apptainer: args[0]}, args[1], args[2])
	case task == holdTask:
		err = hold(Format(args[0]))
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}
