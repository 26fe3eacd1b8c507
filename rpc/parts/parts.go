package parts

import (
	"context"
	"slices"

	"google.golang.org/grpc/metadata"
)

// Key is the key in the metadata. Its value is "true".
const Key = "quorate-joins-parts"

// Accept returns a context whose outgoing calls may be answered in parts.
func Accept(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, Key, "true")
}

// Accepted reports whether an incoming call may be answered in parts.
func Accepted(ctx context.Context) bool {
	return slices.Contains(metadata.ValueFromIncomingContext(ctx, Key), "true")
}

// PassOn returns a context whose outgoing calls accept parts if its incoming call does.
func PassOn(ctx context.Context) context.Context {
	if Accepted(ctx) {
		return Accept(ctx)
	}
	return ctx
}
