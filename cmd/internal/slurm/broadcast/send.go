package broadcast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/pierrec/lz4/v4"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/rpc/peer"
)

// LibrarySuffix makes the name of the directory for a program's libraries from that of the program.
const LibrarySuffix = "_libs"

// Source is a regular file of this host, which is open.
type Source struct {
	*os.File
	Info fs.FileInfo
}

// Open opens a file to send.
func Open(c *console.Console, name string) (Source, error) {
	file, err := c.Files.Open(name)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return Source{}, fmt.Errorf("cannot open %s: %s", name, sentence(pathErr.Err))
	} else if err != nil {
		return Source{}, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", name)
	}
	if err != nil {
		return Source{}, errors.Join(err, file.Close())
	}
	return Source{file, info}, nil
}

// sentence words a system's error as C programs do, which scripts look for.
func sentence(err error) string {
	text := err.Error()
	return strings.ToUpper(text[:1]) + text[1:]
}

// WriteError says that a node's file system has refused a file.
type WriteError struct {
	Node, Path string
	Errno      syscall.Errno
}

func (e *WriteError) Error() string {
	return fmt.Sprintf("%s: cannot write %s: %s", e.Node, e.Path, sentence(e.Errno))
}

// Transfer is a file's way to some nodes.
type Transfer struct {
	Options
	Job   allocation.Job
	Nodes []*peer.Placement
	// Destination returns the file's absolute path on a node.
	Destination func(node string) string
	// Sent, if set, is told of each file once every node has it.
	Sent func(Source)
}

// Send copies a file to every node, after its libraries if the options ask for those. It returns how many libraries it has
// sent. Only if there are any is their directory known to be the user's own.
func (t Transfer) Send(ctx context.Context, c *console.Console, source Source) (libraries int, err error) {
	t.Job.LostAfter = t.Timeout
	if err := t.checkFree(ctx); err != nil {
		return 0, err
	}
	if t.SendLibraries {
		for _, name := range t.libraries(ctx, c, source.Name()) {
			if err := t.sendLibrary(ctx, c, name); err != nil {
				return libraries, err
			}
			libraries++
		}
	}
	return libraries, t.sendFile(ctx, source, false)
}

func (t Transfer) sendLibrary(ctx context.Context, c *console.Console, name string) error {
	library, err := Open(c, name)
	if err != nil {
		return err
	}
	defer library.Close()
	program := t.Destination
	t.Destination = func(node string) string { return program(node) + LibrarySuffix + "/" + path.Base(name) }
	return t.sendFile(ctx, library, true)
}

// checkFree fails if some node has the file already, and it may not be replaced. No node is written to before all have answered,
// since they may share a file system.
func (t Transfer) checkFree(ctx context.Context) error {
	if t.Force {
		return nil
	}
	return t.Job.OnEach(ctx, t.Nodes, func(ctx context.Context, node string) error {
		return t.stream(ctx, node, &peer.FileHeader{Path: []byte(t.Destination(node)), CheckOnly: true}, nil)
	})
}

func (t Transfer) sendFile(ctx context.Context, source Source, makeDirectory bool) error {
	err := t.Job.OnEach(ctx, t.Nodes, func(ctx context.Context, node string) error {
		header := &peer.FileHeader{
			Path: []byte(t.Destination(node)), Size: uint64(source.Info.Size()), Mode: uint32(source.Info.Mode().Perm()),
			Replace: t.Force, MakeDirectory: makeDirectory,
		}
		if stat, ok := source.Info.Sys().(*syscall.Stat_t); ok && t.Preserve {
			header.AccessTime, header.ModifyTime = timestamppb.New(time.Unix(stat.Atim.Unix())), timestamppb.New(source.Info.ModTime())
		}
		return t.stream(ctx, node, header, source.File)
	})
	if err == nil && t.Sent != nil {
		t.Sent(source)
	}
	return err
}

// stream sends one node a header, and as much of a file as that says.
func (t Transfer) stream(call context.Context, node string, header *peer.FileHeader, file *os.File) error {
	ctx, cancel := context.WithCancelCause(call)
	defer cancel(nil)
	timeout := t.timeout()
	stalled := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("%s has taken nothing of %s for %v", node, header.GetPath(), timeout)) })
	defer stalled.Stop()
	stream, err := t.Job.Steps.SendFile(ctx)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	var compressor *lz4.Compressor
	if t.Compress {
		compressor = new(lz4.Compressor)
	}
	// If a send fails, CloseAndRecv has the cause.
	request := &peer.SendFileRequest{Header: header}
	for offset := uint64(0); stream.Send(request) == nil && offset < header.GetSize(); {
		stalled.Reset(timeout)
		block := make([]byte, min(peer.Chunk, header.GetSize()-offset))
		if _, err := file.ReadAt(block, int64(offset)); errors.Is(err, io.EOF) {
			return fmt.Errorf("%s has shrunk while it was being sent", file.Name())
		} else if err != nil {
			return err
		}
		offset += uint64(len(block))
		request = pack(block, compressor)
	}
	response, err := stream.CloseAndRecv()
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case response.GetErrno() != 0:
		return &WriteError{node, string(header.GetPath()), syscall.Errno(response.GetErrno())}
	}
	return err
}

// pack compresses a block if there is a compressor, and that makes it smaller.
func pack(block []byte, compressor *lz4.Compressor) *peer.SendFileRequest {
	if compressor != nil {
		packed := make([]byte, len(block)-1)
		if n, err := compressor.CompressBlock(block, packed); err == nil && n > 0 {
			return &peer.SendFileRequest{Data: packed[:n], Compressed: true}
		}
	}
	return &peer.SendFileRequest{Data: block}
}
