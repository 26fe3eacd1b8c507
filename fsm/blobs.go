package fsm

import (
	"bytes"
	"crypto/sha256"
)

// countedBlob is a script or an environment, and the number of times that jobs refer to it.
type countedBlob struct {
	*Blob
	refs int
}

// NewBlob returns the content under its hash.
func NewBlob(content []byte) *Blob {
	hash := sha256.Sum256(content)
	if content == nil {
		content = []byte{} // nil would mean "left out"
	}
	return &Blob{Hash: hash[:], Content: content}
}

// Blob returns the script or environment with this hash, or nil.
func (s *State) Blob(hash []byte) *Blob { return lookup(&s.blobs, string(hash)).Blob }

// Environment returns a job's environment, as NAME=value.
func (s *State) Environment(job *Job) [][]byte {
	entries := bytes.Split(s.Blob(job.Environment).Content, []byte{0})
	return entries[:len(entries)-1] // each ends in a NUL
}

// storeBlob adds a blob unless it is there, and returns the stored hash for jobs to share. A job
// that refers to it must follow.
func (s *State) storeBlob(blob *Blob) []byte {
	if stored := s.Blob(blob.Hash); stored != nil {
		return stored.Hash
	}
	s.blobs.Set(string(blob.Hash), countedBlob{Blob: blob})
	return blob.Hash
}

// countBlobs adds or removes a job's references, and drops a blob with its last.
func (s *State) countBlobs(job *Job, change int) {
	for _, hash := range [...][]byte{job.Script, job.Environment} {
		key := string(hash)
		blob := lookup(&s.blobs, key)
		if blob.refs += change; blob.refs > 0 {
			s.blobs.Set(key, blob)
		} else {
			s.blobs.Delete(key)
		}
	}
}
