package units

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"
)

// ParseMiB reads a size such as 100, 1500K, 1.5G or 1GiB, and rounds it up to whole MiB. A bare number
// is MiB. As in Slurm, every unit is a power of 1024, whether it is written G, GB or GiB.
func ParseMiB(s string) (uint64, error) {
	text := strings.ToUpper(strings.TrimSpace(s))
	suffix := strings.TrimLeft(text, "0123456789.")
	whole, fraction, _ := strings.Cut(text[:len(text)-len(suffix)], ".")
	kib, known := kibPer(strings.TrimSpace(suffix))
	digits, err := strconv.ParseUint(whole+fraction, 10, 64)
	if err != nil || !known || len(fraction) > 15 {
		return 0, fmt.Errorf("%.40q is not a size such as 500M or 1.5G", s)
	}
	divisor := uint64(1024)
	for range fraction {
		divisor *= 10
	}
	high, low := bits.Mul64(digits, kib)
	if high < divisor {
		// The bound leaves room to multiply a size by a count of CPUs or nodes.
		if mib, remainder := bits.Div64(high, low, divisor); mib <= 1<<40-1-min(remainder, 1) {
			return mib + min(remainder, 1), nil
		}
	}
	return 0, fmt.Errorf("%.40q is more memory than any machine has", s)
}

func kibPer(unit string) (kib uint64, known bool) {
	if unit == "" {
		return 1024, true
	}
	power := strings.IndexByte("KMGTP", unit[0])
	if rest := unit[1:]; power < 0 || rest != "" && rest != "B" && rest != "IB" {
		return 0, false
	}
	return 1 << (10 * power), true
}

// FormatMiB writes a size in the largest unit that holds it exactly, such as 1500M or 2G.
func FormatMiB(mib uint64) string {
	unit := "MGTP"
	for mib > 0 && mib%1024 == 0 && len(unit) > 1 {
		mib, unit = mib/1024, unit[1:]
	}
	return strconv.FormatUint(mib, 10) + unit[:1]
}

// FormatBytes writes a size to a tenth of its largest unit, such as 1.5G, or as 800 bytes.
func FormatBytes(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprint(bytes, " bytes")
	}
	size, unit := float64(bytes)/1024, "KMGTP"
	for size >= 1024 && len(unit) > 1 {
		size, unit = size/1024, unit[1:]
	}
	return strings.TrimSuffix(strconv.FormatFloat(size, 'f', 1, 64), ".0") + unit[:1]
}
