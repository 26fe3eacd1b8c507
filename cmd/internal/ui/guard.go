package ui

import (
	"crypto/subtle"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// policy lets a page load only the dashboard's own files. Bars are placed by style attributes.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// maxForm is far more than the largest form, in bytes.
const maxForm = 4 << 10

// guard refuses a request that lacks the token, or that another site made.
func (d *Dashboard) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Referrer-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		token, _, inside := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		switch {
		case !isLocal(r.Host):
			http.Error(w, "The dashboard answers only as 127.0.0.1 or localhost.", http.StatusForbidden)
		case isForeign(r):
			http.Error(w, "The dashboard does not answer other sites.", http.StatusForbidden)
		case subtle.ConstantTimeCompare([]byte(token), []byte(d.token)) != 1:
			http.Error(w, "Use the whole address that quorate ui printed. It is new at each start.", http.StatusForbidden)
		case !inside:
			http.Redirect(w, r, d.Path(), http.StatusFound)
		default:
			r.Body = http.MaxBytesReader(w, r.Body, maxForm)
			next.ServeHTTP(w, r)
		}
	})
}

// isLocal reports whether the request names this host as local, which defeats DNS rebinding. Any port is accepted,
// since a tunnel may change it.
func isLocal(host string) bool {
	return slices.Contains([]string{"127.0.0.1", "localhost", "::1"}, strings.ToLower((&url.URL{Host: host}).Hostname()))
}

// isForeign reports whether another origin made the request. Following a link from one, as from a
// terminal in a browser, does not count: it changes nothing, and that origin cannot read the page.
func isForeign(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" && origin != "http://"+r.Host {
		return true
	}
	site := r.Header.Get("Sec-Fetch-Site")
	followsLink := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
	return site != "" && site != "same-origin" && site != "none" && !followsLink
}
