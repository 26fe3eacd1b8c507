package directory

import (
	"context"
	"slices"
)

// UnknownGroup returns the first of some names that is not that of a group, or "".
func UnknownGroup(ctx context.Context, names []string) (string, error) {
	if len(names) == 0 {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, FullWait)
	defer cancel()
	entries, err := getent(ctx, "group", names...)
	if err != nil {
		return "", err
	}
	for _, name := range names {
		if !slices.ContainsFunc(entries, func(entry []string) bool { return entry[0] == name }) {
			return name, nil
		}
	}
	return "", nil
}
