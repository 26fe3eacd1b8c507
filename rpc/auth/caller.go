package auth

import (
	"context"
	"errors"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// The metadata in which one daemon tells another who is calling.
const (
	uidKey       = "quorate-uid"
	gidKey       = "quorate-gid"
	hostOwnerKey = "quorate-host-owner"
	viaNameKey   = "quorate-via-name"
	viaRoleKey   = "quorate-via-role"
)

// Caller is the user behind a call, as some host vouches.
type Caller struct {
	UID, GID uint32
	// HostOwner is set for root, and for the user that the vouching daemon runs as. Either could read
	// that daemon's keys.
	HostOwner bool
	// Via is the host that vouches: the one that the user is on.
	Via Host
}

// HostOf returns the host at the other end of an incoming call. Its error is an UNAUTHENTICATED status.
func HostOf(ctx context.Context) (Host, error) {
	member, err := EnrolmentOf(ctx)
	return member.Host, err
}

// EnrolmentOf is HostOf with all that the host's certificate says.
func EnrolmentOf(ctx context.Context) (Enrolment, error) {
	var info credentials.TLSInfo
	if remote, ok := peer.FromContext(ctx); ok {
		info, _ = remote.AuthInfo.(credentials.TLSInfo)
	}
	member, err := enrolmentOfConnection(info.State)
	if err != nil {
		return Enrolment{}, status.Error(codes.Unauthenticated, err.Error())
	}
	return member, nil
}

// CallerOf returns the user behind an incoming call. Only a controller, which forwards calls, is
// believed when it says that another host vouched. Its error is an UNAUTHENTICATED status.
func CallerOf(ctx context.Context) (Caller, error) {
	host, err := HostOf(ctx)
	if err != nil {
		return Caller{}, err
	}
	uid, uidErr := strconv.ParseUint(soleValue(ctx, uidKey), 10, 32)
	gid, gidErr := strconv.ParseUint(soleValue(ctx, gidKey), 10, 32)
	if errors.Join(uidErr, gidErr) != nil {
		return Caller{}, status.Errorf(codes.Unauthenticated, "%s vouches for no user", host.Name)
	}
	caller := Caller{UID: uint32(uid), GID: uint32(gid), HostOwner: soleValue(ctx, hostOwnerKey) == "true", Via: host}
	via := Host{Name: soleValue(ctx, viaNameKey), Role: Role(soleValue(ctx, viaRoleKey))}
	if host.Role == RoleController && via != (Host{}) {
		if err := via.check(); err != nil {
			return Caller{}, status.Error(codes.Unauthenticated, err.Error())
		}
		caller.Via = via
	}
	return caller, nil
}

// WithCaller returns a context whose outgoing calls are made for caller, in place of any earlier one.
// A zero Via stands for this host.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	md, ok := metadata.FromOutgoingContext(ctx)
	if !ok {
		md = metadata.MD{}
	}
	md.Set(uidKey, strconv.FormatUint(uint64(caller.UID), 10))
	md.Set(gidKey, strconv.FormatUint(uint64(caller.GID), 10))
	md.Set(hostOwnerKey, strconv.FormatBool(caller.HostOwner))
	md.Set(viaNameKey, caller.Via.Name)
	md.Set(viaRoleKey, string(caller.Via.Role))
	return metadata.NewOutgoingContext(ctx, md)
}

// soleValue returns the value of a key in the incoming metadata, or "" unless there is exactly one.
func soleValue(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) == 1 {
		return values[0]
	}
	return ""
}
