package ops

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// previewPatience is how long a document that is to be applied waits for its preview, which takes long in a large queue.
const previewPatience = 5 * time.Second

// previewConfig says what a document would strand, and which of its programs are missing. Only a dry run fails for that.
func previewConfig(cmd *cobra.Command, cluster *client.Client, document []byte, dryRun bool) error {
	ctx := cmd.Context()
	if !dryRun {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, previewPatience)
		defer cancel()
	}
	preview, err := cluster.PreviewConfig(ctx, &rpc.PreviewConfigRequest{Document: string(document)})
	switch code := status.Code(err); {
	case err == nil:
	case dryRun && code != codes.PermissionDenied && code != codes.Unimplemented:
		return err
	case dryRun || ctx.Err() != nil:
		fmt.Fprintf(cmd.ErrOrStderr(), "quorate: warning: the waiting jobs and the programs were not checked: %s\n", status.Convert(err).Message())
		return nil
	default: // The call that applies it has the say.
		return nil
	}
	for _, missing := range preview.MissingPrograms {
		fmt.Fprintf(cmd.ErrOrStderr(), "quorate: warning: %s: %s on %s: %s\n", missing.Key, missing.Path, missing.Controller, console.Printable(missing.Problem))
	}
	if preview.StrandedCount > 0 || dryRun {
		printStranded(cmd.OutOrStdout(), preview)
	}
	return nil
}

func printStranded(out io.Writer, preview *rpc.PreviewConfigResponse) {
	jobs := func(n uint64) string {
		if n == 1 {
			return "1 waiting job"
		}
		return fmt.Sprint(n, " waiting jobs")
	}
	if preview.StrandedCount == 0 {
		fmt.Fprintln(out, "It strands no waiting job.")
		return
	}
	fmt.Fprintf(out, "It strands %s.\n", jobs(preview.StrandedCount))
	left := preview.StrandedCount
	for _, group := range preview.Stranded {
		fate := "could never start"
		if group.WouldStart {
			fate = "could still start, but would not be admitted again"
		}
		ids := strings.ReplaceAll(strings.Trim(fmt.Sprint(group.JobIds), "[]"), " ", ",")
		if group.Unlisted > 0 {
			ids += fmt.Sprintf(" and %d more", group.Unlisted)
		}
		fmt.Fprintf(out, "%s %s: %s\n  %s\n", jobs(group.Count), fate, console.Printable(group.Reason), ids)
		left -= group.Count
	}
	if left > 0 {
		fmt.Fprintf(out, "%s for other reasons.\n", jobs(left))
	}
}
