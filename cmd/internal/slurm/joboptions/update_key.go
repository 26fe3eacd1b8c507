package joboptions

import (
	"slices"
	"strings"
)

// UpdateKeyOf returns the key under which scontrol update takes the option of this long name, or "".
func (p *Parser) UpdateKeyOf(option string) string {
	i := slices.IndexFunc(p.rows, func(r row) bool { return slices.Contains(r.Long, option) })
	if i < 0 {
		return ""
	}
	key, _, _ := strings.Cut(p.rows[i].update.keys, " ")
	return key
}
