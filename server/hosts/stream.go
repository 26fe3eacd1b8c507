package hosts

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/release"
)

// daemonStream is one daemon's stream.
type daemonStream struct {
	registry *Registry
	member   auth.Enrolment
	stream   peer.DaemonService_SyncServer
	wakeups  chan struct{}
	left     chan struct{}

	// Guarded by registry.mu.
	latest, inspected *peer.SyncRequest // its latest request, and its latest that answers an inspection
	orders            *peer.SyncResponse
	bundle            *auth.TrustBundle // as last sent
	clusterVersion    uint32            // that its program has been checked against
	certified         time.Time
}

func (d *daemonStream) wake() {
	select {
	case d.wakeups <- struct{}{}:
	default:
	}
}

func (d *daemonStream) serve(ctx context.Context) error {
	r := d.registry
	if err := d.receive(); err != nil {
		return err
	}
	r.mu.Lock()
	r.streams[d] = true
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.streams, d)
		close(d.left)
		r.wakeInspectors()
	}()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { // Recv can block until this function returns
		for ctx.Err() == nil {
			if err := d.receive(); err != nil {
				cancel(status.Errorf(codes.Unavailable, "the daemon has left: %v", err))
			}
		}
	}()
	d.wake()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-d.wakeups:
		}
		if ctx.Err() != nil {
			continue // a leader whose term has ended must not send a trust bundle
		}
		response, err := d.nextResponse()
		if err == nil && proto.Size(response) > 0 {
			err = d.stream.Send(response)
		}
		if err != nil {
			return err
		}
	}
}

func (d *daemonStream) receive() error {
	request, err := d.stream.Recv()
	if err != nil {
		return err
	}
	daemon := request.Daemon
	if daemon.GetInstance() == "" || daemon.Running == nil || proto.Size(request) > 8*limits.Label {
		return status.Error(codes.InvalidArgument, "a daemon must give its instance and its program, briefly")
	}
	daemon.Name = d.member.Name
	for role, certified := range Roles {
		if certified == d.member.Role {
			daemon.Role = role
		}
	}
	r := d.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	d.latest = request
	if request.Inspection != 0 {
		d.inspected = request
		d.latest = proto.CloneOf(request)
		d.latest.Daemon.Installed, d.latest.Daemon.InspectionError = nil, ""
		r.wakeInspectors()
	}
	return nil
}

// nextResponse collects what the daemon is to be sent next, and clears its orders. An error ends the stream.
func (d *daemonStream) nextResponse() (response *peer.SyncResponse, err error) {
	r := d.registry
	view, _ := r.term.State()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := release.Check(d.latest.Daemon.Running, view.ClusterVersion()); err != nil {
		r.service.log.Warn("turned a daemon away", "name", d.member.Name, "error", err)
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	if err := r.bundle.CheckRevoked(d.member); err != nil {
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	response, d.orders, d.clusterVersion = d.orders, new(peer.SyncResponse), view.ClusterVersion()
	if d.bundle != r.bundle {
		response.TrustBundle, d.bundle = r.bundle, r.bundle
	}
	if d.needsCertificate(view) {
		d.certified = time.Now()
		response.Certificate, err = r.service.authority.Certify(d.member, view.Config().CertificateLifetime.AsDuration())
	}
	return response, err
}

// needsCertificate reports whether the daemon's certificate has less than half of its lifetime left, or more than the
// document now allows. A daemon that cannot save a new one is offered another after a hundredth of the lifetime.
func (d *daemonStream) needsCertificate(view *fsm.State) bool {
	lifetime := view.Config().CertificateLifetime.AsDuration()
	left := time.Until(d.latest.Daemon.CertificateExpireTime.AsTime())
	return (left < lifetime/2 || left > lifetime+lifetime/10) && time.Since(d.certified) > lifetime/100
}
