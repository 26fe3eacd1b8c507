package fsm

import (
	"bytes"
	"crypto/sha256"

	"github.com/quorate/quorate/fsm/table"
)

// blobTable has the scripts and the environments, each once however many jobs use it.
type blobTable struct {
	blobs     table.Map[string, countedBlob] // by hash
	blobBytes int64
	known     *blobTable // while a snapshot is loaded, a table whose blobs need no second copy
}

// countedBlob is a script or an environment, and the number of times that jobs refer to it.
type countedBlob struct {
	*Blob
	refs int
	// wholeRefs counts only the jobs whose script or environment it is, and not those that differ from it.
	wholeRefs int
}

func (t *blobTable) len() int { return t.blobs.Len() }

func (t *blobTable) save(w *snapshotWriter) {
	for blob := range t.blobs.Values() {
		w.write(blob.Blob)
	}
}

func (t *blobTable) load(_ *State, encoded []byte) error {
	return decodeInto(encoded, func(blob *Blob) {
		// The content is compared too, since a snapshot may be what mends a state that has been damaged.
		if known := t.known.Blob(blob.Hash); known != nil && bytes.Equal(known.Content, blob.Content) {
			blob = known
		}
		t.storeBlob(blob)
	})
}

// NewBlob returns the content under its hash.
func NewBlob(content []byte) *Blob {
	hash := sha256.Sum256(content)
	if content == nil {
		content = []byte{} // In a command, nil means that the content was left out.
	}
	return &Blob{Hash: hash[:], Content: content}
}

// Blob returns the script or environment with this hash, or nil.
func (t *blobTable) Blob(hash []byte) *Blob { return t.blobs.Get(stringOf(hash)).Blob }

// Script returns the job's script. The caller must not change it.
func (j *Job) Script() []byte { return j.script.Content }

// storeBlob adds a blob unless it is there, and returns the stored one. A job that refers to it must follow.
func (t *blobTable) storeBlob(blob *Blob) *Blob {
	if stored := t.Blob(blob.Hash); stored != nil {
		return stored
	}
	t.blobs.Set(stringOf(blob.Hash), countedBlob{Blob: blob})
	t.blobBytes += int64(len(blob.Content))
	return blob
}

// countBlobs adds or removes a job's references, and drops a blob with its last.
func (t *blobTable) countBlobs(job *Job, change int) {
	_, environmentDiff := job.ownParts()
	t.countBlob(job.script, change, true)
	t.countBlob(job.environment, change, len(environmentDiff) == 0)
}

func (t *blobTable) countBlob(used *Blob, change int, whole bool) {
	key := stringOf(used.Hash)
	blob := t.blobs.Get(key)
	blob.refs += change
	if whole {
		blob.wholeRefs += change
	}
	if blob.refs > 0 {
		t.blobs.Set(key, blob)
	} else {
		t.blobs.Delete(key)
		t.blobBytes -= int64(len(used.Content))
	}
}

// UsedWhole reports whether some job has exactly this script or environment.
func (t *blobTable) UsedWhole(blob *Blob) bool { return t.blobs.Get(stringOf(blob.Hash)).wholeRefs > 0 }

// BlobBytes returns the size of all scripts and environments, each counted once.
func (t *blobTable) BlobBytes() int64 { return t.blobBytes }
