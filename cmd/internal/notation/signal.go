package notation

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// highestSignal is SIGRTMAX on Linux.
const highestSignal = 64

// ParseSignal reads a signal's number, or its name with or without SIG.
func ParseSignal(s string) (uint32, error) {
	number, err := strconv.Atoi(s)
	if err != nil {
		number = int(unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(s), "SIG")))
	}
	if number < 1 || number > highestSignal {
		return 0, fmt.Errorf("%.40q is not a signal such as USR1 or 10", s)
	}
	return uint32(number), nil
}
