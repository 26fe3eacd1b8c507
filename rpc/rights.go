package rpc

import "strings"

// Name returns the word that quorate token takes for the scope, such as accounts.
func (s TokenScope) Name() string {
	return strings.ToLower(strings.TrimPrefix(s.String(), "TOKEN_SCOPE_"))
}

// ScopeNames joins the names of some scopes with commas.
func ScopeNames(scopes []TokenScope) string {
	names := make([]string, len(scopes))
	for i, scope := range scopes {
		names[i] = scope.Name()
	}
	return strings.Join(names, ", ")
}

// Name returns the word that the cluster document has for the value, such as jobs.
func (p PrivateData) Name() string {
	return strings.ToLower(strings.TrimPrefix(p.String(), "PRIVATE_DATA_"))
}
