package slurmjson

import (
	"strings"

	"github.com/quorate/quorate/cmd/internal/view"
)

// flagList collects the names of the flags that are set.
type flagList []string

func (f *flagList) add(name string, set bool) {
	if set {
		*f = append(*f, name)
	}
}

// commas joins the items that are not empty.
func commas(items ...string) string {
	var text strings.Builder
	for _, item := range items {
		if item != "" && text.Len() > 0 {
			text.WriteByte(',')
		}
		text.WriteString(item)
	}
	return text.String()
}

// orEmpty undoes view.OrNull, since absent text is empty in JSON.
func orEmpty(text string) string {
	if text == view.Null {
		return ""
	}
	return text
}
