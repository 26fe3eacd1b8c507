package api

import (
	"bytes"
	"context"
	"encoding/json"
	"path"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// auditRecord describes the call for the audit log.
func (c *call) auditRecord() *rpc.Act {
	return &rpc.Act{User: c.user.Name, Host: c.caller.Via.Name, Call: path.Base(c.method), Request: summarize(c.request)}
}

func summarize(request proto.Message) string {
	if request == nil {
		return ""
	}
	shown := proto.Clone(request).ProtoReflect()
	if id := shown.Descriptor().Fields().ByName("request_id"); id != nil {
		shown.Clear(id)
	}
	encoded, _ := protojson.MarshalOptions{UseProtoNames: true}.Marshal(shown.Interface()) // it was decoded, so it is valid
	var text bytes.Buffer
	_ = json.Compact(&text, encoded) // protojson varies its spaces on purpose
	return strings.ToValidUTF8(string(text.Bytes()[:min(text.Len(), limits.Label)]), "")
}

// auditOnly writes an audit record for a call that commits no command of its own.
func (c *call) auditOnly(ctx context.Context, requestID string) error {
	_, err := c.propose(ctx, requestID, &fsm.Command{Op: &fsm.Command_Note{Note: new(fsm.Note)}})
	return err
}

// ListActs implements rpc.AdminServiceServer.
func (s *Server) ListActs(ctx context.Context, request *rpc.ListActsRequest) (*rpc.ListActsResponse, error) {
	from, err := pageStart(request.PageToken)
	if err != nil {
		return nil, err
	}
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	response, room := new(rpc.ListActsResponse), window{most: pageBytes}
	for number, record := range view.AuditRecords(from) {
		if len(response.Acts) == pageItems || !room.admit(record) {
			response.NextPageToken = strconv.FormatUint(number, 10)
			break
		}
		response.Acts = append(response.Acts, record)
	}
	return response, nil
}
