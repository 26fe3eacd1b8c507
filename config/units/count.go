package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

const countSuffixes = "KMGTP"

// ParseCount reads the count of a generic resource, such as 4 or 10G. As in Slurm, a suffix is a power of 1024.
func ParseCount(s string) (uint64, error) {
	digits, shift := strings.ToUpper(strings.TrimSpace(s)), 0
	if last := len(digits) - 1; last > 0 && strings.IndexByte(countSuffixes, digits[last]) >= 0 {
		digits, shift = digits[:last], 10*(1+strings.IndexByte(countSuffixes, digits[last]))
	}
	n, err := strconv.ParseUint(digits, 10, 63)
	if err != nil || n > math.MaxInt64>>shift {
		return 0, fmt.Errorf("%.40q is not a count such as 4 or 10G", s)
	}
	return n << shift, nil
}

// FormatCount writes a count with the largest suffix that holds it exactly.
func FormatCount(n uint64) string {
	suffix := ""
	for i := 0; n > 0 && n%1024 == 0 && i < len(countSuffixes); i++ {
		n, suffix = n/1024, countSuffixes[i:i+1]
	}
	return strconv.FormatUint(n, 10) + suffix
}
