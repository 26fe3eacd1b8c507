package variables

import "strings"

// List holds variables as NAME=value. A later entry overrides an earlier one of the same name.
type List [][]byte

func (l *List) add(name, value string) { *l = append(*l, []byte(name+"="+value)) }

// Strings returns the list with each name once.
func (l List) Strings() []string {
	var environment []string
	places := map[string]int{}
	for _, raw := range l {
		entry := string(raw)
		name, _, _ := strings.Cut(entry, "=")
		if place, ok := places[name]; ok {
			environment[place] = entry
		} else {
			places[name] = len(environment)
			environment = append(environment, entry)
		}
	}
	return environment
}
