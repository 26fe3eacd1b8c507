//go:build upgrade

package upgrade

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

const (
	root        = "../.."
	nextVersion = "99.0.0"
	// newCall commits the command that only the next release has, which makes job ids jump by skipped.
	newCall, skipped = "/quorate.v1.NextService/SkipJobIds", 5000
)

func run(t *testing.T, dir string, stdin []byte, args ...string) []byte {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.Env = dir, bytes.NewReader(stdin), &stderr, append(os.Environ(), "CGO_ENABLED=0")
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return output
}

// oldSource returns a directory with the source of the commit that FROM names.
func oldSource(t *testing.T) string {
	t.Helper()
	commit, source := os.Getenv("FROM"), t.TempDir()
	if commit == "" {
		t.Fatal("FROM must name the commit of the last release, as make test-upgrade has it")
	}
	run(t, source, run(t, root, nil, "git", "archive", "--end-of-options", commit), "tar", "-x")
	return source
}

// buildOld returns a directory with the programs of that commit.
func buildOld(t *testing.T) string {
	t.Helper()
	bin := harness.TempDir(t)
	run(t, oldSource(t), nil, "go", "build", "-buildvcs=false", "-tags=grpcnotrace", "-o", bin+"/", "./cmd/...")
	return bin
}

// buildNext returns a directory with this tree's programs, changed as a release would change them: they
// have one more cluster version, which adds a command to the log and a call that commits it.
func buildNext(t *testing.T) string {
	t.Helper()
	version := fsm.Version + 1
	files := map[string]string{
		"fsm/command.pb.go":      commandsWithSkip(t),
		"rpc/release/release.go": edited(t, "rpc/release/release.go", `Version = ".*"`, `Version = "`+nextVersion+`"`),
		"rpc/release/cluster.go": edited(t, "rpc/release/cluster.go", `MaxClusterVersion = \d+`, fmt.Sprint("MaxClusterVersion = ", version)),
		"fsm/apply.go":           edited(t, "fsm/apply.go", `case \*Command_Note:`, "case *Command_SkipJobIds:\nt.header.NextJobId += op.SkipJobIds\n$0"),
		"server/api/server.go":   edited(t, "server/api/server.go", `rpc.RegisterAdminServiceServer\((\w+), s\)`, "$0\n${1}.RegisterService(&nextService, s)"),
		"server/api/next.go":     fmt.Sprintf(nextService, newCall, skipped),
	}
	var overlay struct{ Replace map[string]string }
	overlay.Replace = map[string]string{}
	dir, bin := t.TempDir(), harness.TempDir(t)
	for path, text := range files {
		overlay.Replace[path] = filepath.Join(dir, filepath.Base(path))
		if err := os.WriteFile(overlay.Replace[path], []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	encoded, err := json.Marshal(overlay)
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, "overlay.json"), encoded, 0o600)); err != nil {
		t.Fatal(err)
	}
	run(t, root, nil, "go", "build", "-buildvcs=false", "-tags=grpcnotrace", "-overlay", filepath.Join(dir, "overlay.json"), "-o", bin+"/", "./cmd/...")
	return bin
}

func edited(t *testing.T, path, pattern, replacement string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	place := regexp.MustCompile(pattern)
	if err != nil || len(place.FindAll(text, -1)) != 1 {
		t.Fatalf("%s does not have %s exactly once: %v", path, pattern, err)
	}
	return place.ReplaceAllString(string(text), replacement)
}

// commandsWithSkip generates the code of the log's commands, with one more.
func commandsWithSkip(t *testing.T) string {
	t.Helper()
	file := new(fsm.Command).ProtoReflect().Descriptor().ParentFile()
	request := &pluginpb.CodeGeneratorRequest{FileToGenerate: []string{file.Path()}}
	seen := map[string]bool{}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if seen[file.Path()] {
			return
		}
		seen[file.Path()] = true
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i))
		}
		request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(file))
	}
	add(file)
	command := request.ProtoFile[len(request.ProtoFile)-1].MessageType[new(fsm.Command).ProtoReflect().Descriptor().Index()]
	marks := new(descriptorpb.FieldOptions)
	proto.SetExtension(marks, rpc.E_Since, uint32(fsm.Version+1))
	command.Field = append(command.Field, &descriptorpb.FieldDescriptorProto{
		Name: new("skip_job_ids"), Number: new(int32(9999)), OneofIndex: new(int32(0)), Options: marks,
		Label: descriptorpb.FieldDescriptorProto_LABEL_OPTIONAL.Enum(), Type: descriptorpb.FieldDescriptorProto_TYPE_UINT64.Enum(),
	})
	encoded, err := proto.Marshal(request)
	response := new(pluginpb.CodeGeneratorResponse)
	err = errors.Join(err, proto.Unmarshal(run(t, root, encoded, "go", "run", "google.golang.org/protobuf/cmd/protoc-gen-go"), response))
	if err != nil || len(response.File) != 1 {
		t.Fatal(err, response.GetError())
	}
	return response.File[0].GetContent()
}

const nextService = `package api

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/quorate/quorate/fsm"
)

var nextService = grpc.ServiceDesc{ServiceName: "quorate.v1.NextService", HandlerType: (*any)(nil), Methods: []grpc.MethodDesc{{
	MethodName: "SkipJobIds",
	Handler: func(_ any, ctx context.Context, decode func(any) error, gate grpc.UnaryServerInterceptor) (any, error) {
		request := new(emptypb.Empty)
		if err := decode(request); err != nil {
			return nil, err
		}
		return gate(ctx, request, &grpc.UnaryServerInfo{FullMethod: %q}, func(ctx context.Context, _ any) (any, error) {
			_, err := callOf(ctx).propose(ctx, "skip", &fsm.Command{Op: &fsm.Command_SkipJobIds{SkipJobIds: %d}})
			return request, err
		})
	},
}}}
`
