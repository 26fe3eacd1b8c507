// Package browser drives the dashboard in headless Chromium. Its tests have the build tag clients, and
// make test-browser runs them.
package browser
