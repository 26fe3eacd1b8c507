package forward

import (
	"bytes"
	"context"
	"net"

	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/x11"
)

// connect carries one connection from a node to the display, until either end has closed. The X client is told of a failure by
// the end of its connection.
func (d *Display) connect(ctx context.Context, job allocation.Job, first *peer.ConnectDisplayRequest) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := job.Steps.ConnectDisplay(ctx)
	if err != nil || stream.Send(first) != nil {
		return
	}
	opening, err := stream.Recv()
	if err != nil {
		return
	}
	setup, err := x11.ReadSetup(bytes.NewReader(opening.GetData()))
	if err != nil {
		return
	}
	server, err := d.dial(ctx)
	if err != nil {
		d.console.Notef("error: a program of job %d cannot reach the display: %v", job.ID, err)
		return
	}
	defer server.Close()
	go sendAnswers(stream, server)
	// A server that has closed may have left an answer that is still to be sent, so a failure to write ends nothing.
	for data := setup.With(d.cookie); ; {
		_, _ = server.Write(data)
		response, err := stream.Recv()
		if err != nil {
			return
		}
		data = response.GetData()
	}
}

// sendAnswers passes on what the X server writes. When that has closed, it has the node close the client's connection.
func sendAnswers(stream peer.StepService_ConnectDisplayClient, server net.Conn) {
	for buffer := make([]byte, peer.Chunk); ; {
		n, err := server.Read(buffer)
		if err != nil {
			_ = stream.CloseSend() // It has no error to give.
			return
		}
		if stream.Send(&peer.ConnectDisplayRequest{Data: bytes.Clone(buffer[:n])}) != nil {
			return
		}
	}
}
