package units

import (
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "90s": 90 * time.Second, "2H": 2 * time.Hour, "7d": 7 * day, "1.5d": 36 * time.Hour,
		"1d12h": 36 * time.Hour, "1h30m": 90 * time.Minute, "500ms": 500 * time.Millisecond,
		"30:00": 30 * time.Minute, "1:02:03": 3723 * time.Second, "7-00:00:00": 7 * day, "2-3": 51 * time.Hour,
		"2-3:04": 51*time.Hour + 4*time.Minute,
	} {
		if got, err := ParseDuration(text); err != nil || got != want {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "5", "-5s", "d", "1h2d", "1:2:3:4", "1-2:3:4:5", "1:", "1w", "200000d", "200000-0", "soon"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("ParseDuration(%q) = %v; want an error", text, got)
		}
	}
}

func TestFormatDuration(t *testing.T) {
	for want, d := range map[string]time.Duration{
		"0s": 0, "500ms": 500 * time.Millisecond, "1.5s": 1500 * time.Millisecond, "1m30s": 90 * time.Second,
		"7d": 7 * day, "1d1s": day + 1400*time.Millisecond, "-2h": -2 * time.Hour,
	} {
		if got := FormatDuration(d); got != want {
			t.Errorf("FormatDuration(%v) = %s; want %s", d, got, want)
		}
	}
}

func TestParseMiB(t *testing.T) {
	for text, want := range map[string]uint64{
		"0": 0, "100": 100, "100m": 100, "100MB": 100, "1K": 1, "1024K": 1, "1500K": 2, "1.5G": 1536, "1GiB": 1024,
		"0.1G": 103, "2 GB": 2048, "1T": 1 << 20,
	} {
		if got, err := ParseMiB(text); err != nil || got != want {
			t.Errorf("ParseMiB(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "G", "100B", "-5", "abc", "1.2.3G", "1,5G", "1e3", "1Gi", "99999999999999999P", "9999P"} {
		if got, err := ParseMiB(text); err == nil {
			t.Errorf("ParseMiB(%q) = %d; want an error", text, got)
		}
	}
}

func TestFormatMiB(t *testing.T) {
	for mib, want := range map[uint64]string{0: "0M", 100: "100M", 1024: "1G", 1536: "1536M", 1 << 20: "1T"} {
		if got := FormatMiB(mib); got != want {
			t.Errorf("FormatMiB(%d) = %s; want %s", mib, got, want)
		}
	}
}

func TestFormatBytes(t *testing.T) {
	for bytes, want := range map[int64]string{800: "800 bytes", 1024: "1K", 3 << 19: "1.5M", 2<<30 + 5: "2G"} {
		if got := FormatBytes(bytes); got != want {
			t.Errorf("%d bytes are written %q, and should be %q", bytes, got, want)
		}
	}
}
