package ui

import (
	"bytes"
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"html/template"
	"net"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/quota"
)

//go:embed assets pages
var files embed.FS

// Dashboard serves the pages of one user.
type Dashboard struct {
	cluster      *client.Client
	token        string
	routes       *http.ServeMux
	eventCounter eventCounter
}

// New returns a dashboard with a new token.
func New(cluster *client.Client) *Dashboard {
	d := &Dashboard{cluster: cluster, token: rand.Text(), routes: http.NewServeMux()}
	d.routes.Handle("GET /{$}", page(d, "overview", d.overview))
	d.routes.Handle("GET /queue", page(d, "queue", d.queue))
	d.routes.Handle("GET /job", page(d, "job", d.job))
	d.routes.Handle("GET /node", page(d, "node", d.node))
	d.routes.Handle("GET /timeline", page(d, "timeline", d.timeline))
	d.routes.Handle("GET /fairshare", page(d, "fairshare", d.fairshare))
	d.routes.HandleFunc("POST /job", d.control)
	d.routes.HandleFunc("GET /changes", d.awaitChange)
	d.routes.Handle("GET /assets/{file}", http.FileServerFS(files))
	return d
}

// Path returns the path of the first page, which holds the token.
func (d *Dashboard) Path() string { return "/" + d.token + "/" }

// Serve serves until ctx ends, and then closes the listener.
func (d *Dashboard) Serve(ctx context.Context, listener net.Listener) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go d.eventCounter.follow(ctx, d.cluster)
	server := &http.Server{Handler: d.guard(http.StripPrefix("/"+d.token, d.routes)), ReadHeaderTimeout: quota.GreetingTime}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(quota.Limit(listener)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// pageRequest is one request for a page, and what every page shows.
type pageRequest struct {
	Page    string
	Query   query
	Now     time.Time
	Stamp   string
	Status  *rpc.GetStatusResponse
	Caller  *rpc.GetCallerResponse
	Problem string // why the page has no content
}

// page serves the template of this name with what load returns. If that fails, the rest of the page
// is still shown: the controllers, and the form that may be at fault.
func page[T any](d *Dashboard, name string, load func(context.Context, *pageRequest) (*T, error)) http.HandlerFunc {
	layout := template.Must(template.New("layout.html").Funcs(formats).ParseFS(files, "pages/layout.html", "pages/parts.html", "pages/"+name+".html"))
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, v := r.Context(), &pageRequest{Page: name, Query: query{r.URL.Query()}, Now: time.Now()}
		var content *T
		err := d.loadHeader(ctx, v)
		if err == nil {
			content, err = load(ctx, v)
		}
		if err != nil {
			content, v.Problem = nil, status.Convert(err).Message()
		}
		var text bytes.Buffer
		if err := layout.Execute(&text, struct {
			*pageRequest
			Content *T
		}{v, content}); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(httpStatus(err))
		_, _ = text.WriteTo(w) // a write fails only if the browser has gone
	}
}

// loadHeader fetches the status and the caller, which every page shows. Without a leader it fails at once, since
// further calls would only wait.
func (d *Dashboard) loadHeader(ctx context.Context, v *pageRequest) (err error) {
	events, _ := d.eventCounter.read()
	v.Status, err = d.status(ctx)
	v.Stamp = stamp(events, v.Status)
	if err != nil {
		return err
	}
	if v.Status.Leader == "" {
		return status.Error(codes.Unavailable, "The controllers have no leader. Running jobs are not disturbed.")
	}
	v.Caller, err = d.cluster.GetCaller(ctx, new(rpc.GetCallerRequest))
	return err
}

func httpStatus(err error) int {
	switch status.Code(err) {
	case codes.OK:
		return http.StatusOK
	case codes.NotFound:
		return http.StatusNotFound
	case codes.InvalidArgument, codes.ResourceExhausted:
		return http.StatusBadRequest
	case codes.FailedPrecondition:
		return http.StatusConflict
	case codes.PermissionDenied, codes.Unauthenticated:
		return http.StatusForbidden
	default:
		return http.StatusServiceUnavailable
	}
}
