package names

import (
	"regexp"
	"sync"
)

// The patterns are compiled on first use, since start-up is most of what a command costs.
var (
	// Account matches the name of an account, a quality of service or a grant.
	Account = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w.+@-]{0,63}$`) })
	// User matches the name of a user.
	User = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w.@$\\-]{0,255}$`) })
)
