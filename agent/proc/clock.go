package proc

import (
	"time"

	"golang.org/x/sys/unix"
)

// Uptime returns the time since the host booted. It is the same for all processes, is never set, and
// unlike Go's monotonic clock runs on while the host is suspended.
func Uptime() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &now); err != nil {
		panic("read CLOCK_BOOTTIME: " + err.Error())
	}
	return time.Duration(now.Nano())
}

// tick is the unit of the start times in /proc, which count from boot.
const tick = 10 * time.Millisecond
