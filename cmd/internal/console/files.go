package console

import (
	"os"

	"github.com/quorate/quorate/cmd/internal/notation"
)

// Files opens and writes the files that a user names in a command's arguments. A test that feeds a command
// arbitrary arguments gives it an *os.Root, which confines it to one directory.
type Files interface {
	Open(name string) (*os.File, error)
	WriteFile(name string, data []byte, perm os.FileMode) error
}

// HostFiles is the host's whole file system.
type HostFiles struct{}

// Open is os.Open.
func (HostFiles) Open(name string) (*os.File, error) { return os.Open(name) }

// WriteFile is os.WriteFile.
func (HostFiles) WriteFile(name string, data []byte, perm os.FileMode) error {
	return os.WriteFile(name, data, perm)
}

// ReadHosts returns the host list of the names in a file.
func (c *Console) ReadHosts(path string) (string, error) {
	file, err := c.Files.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return notation.ParseHostFile(path, file)
}
