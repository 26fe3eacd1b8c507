package api

import (
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/sched"
)

// specWriter gives the jobs of one page their specifications, as the caller may see them. It leaves those encoded, as
// unknown fields, which are sent as they are. The work for a large part is done once, however many jobs have it.
type specWriter struct {
	call *call
	// shares says that the caller takes large parts apart from the jobs. They are then in shared.
	shares      bool
	shared      []*rpc.JobSpec
	sharedBytes int
	// brief says that the caller needs neither launch data nor dependencies.
	brief bool

	large map[partKey]visiblePart
}

// partKey tells a large part by its memory, and says how it is shown.
type partKey struct {
	first   *byte
	private bool
	states  string
}

// visiblePart is either some encoded fields, or the index of a shared part.
type visiblePart struct {
	encoded []byte
	index   uint32
	shared  bool
}

// describe is a faster describeJob, whose result is only for sending.
func (w *specWriter) describe(view *fsm.State, forecast *sched.Forecast, job *fsm.Job, details bool) *rpc.Job {
	out, private := w.call.describeWithSpec(view, forecast, job, details, new(rpc.JobSpec)), w.call.actsAsOwner(job)
	own, shape, launch, dependencies := job.SpecParts()
	if w.brief {
		launch, dependencies = nil, nil
	}
	encoded := make([]byte, 0, min(len(own)+len(shape)+len(launch)+len(dependencies), fsm.LeastShared))
	add := func(part, states []byte, show func() []byte) {
		if len(part) < fsm.LeastShared {
			encoded = append(encoded, show()...)
		} else if visible := w.largePart(part, private, states, show); visible.shared {
			out.SharedSpecs = append(out.SharedSpecs, visible.index)
		} else {
			encoded = append(encoded, visible.encoded...)
		}
	}
	for _, part := range [...][]byte{own, shape, launch} {
		add(part, nil, func() []byte {
			if private {
				return part
			}
			return fsm.WithoutArguments(part)
		})
	}
	add(dependencies, job.DependencyStates, func() []byte {
		if len(dependencies) == 0 || !hasDependencyStates(job) {
			return dependencies
		}
		spec := &rpc.JobSpec{Dependencies: proto.CloneOf(job.Dependencies())}
		setDependencyStates(spec, job)
		encoded, _ := proto.Marshal(spec) // it was decoded, so it is valid
		return encoded
	})
	out.Spec.ProtoReflect().SetUnknown(encoded)
	return out
}

func (w *specWriter) largePart(part []byte, private bool, states []byte, show func() []byte) visiblePart {
	if visible, known := w.large[partKey{&part[0], private, string(states)}]; known {
		return visible
	}
	visible := visiblePart{encoded: show()}
	if w.shares && len(visible.encoded) >= fsm.LeastShared {
		spec := new(rpc.JobSpec)
		spec.ProtoReflect().SetUnknown(visible.encoded)
		visible.index, visible.shared = uint32(len(w.shared)), true
		w.shared, w.sharedBytes = append(w.shared, spec), w.sharedBytes+len(visible.encoded)
	}
	if w.large == nil {
		w.large = map[partKey]visiblePart{}
	}
	w.large[partKey{&part[0], private, string(states)}] = visible
	return visible
}
