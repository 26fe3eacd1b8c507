// Package install checks what make dist built, and follows docs/install.md with it on hosts made of
// namespaces. Its tests need root and the build tag install; make test-install runs them.
package install
