package rest

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/rpc/quota"
)

// docs/limits.md lists these.
const (
	headerBytes = 16 << 10
	// readTime is for a whole request, and writeTime for each part of an answer.
	readTime, writeTime = 30 * time.Second, 30 * time.Second
	idleTime            = 2 * time.Minute
	// callTime bounds a request's work. Only a change whose outcome is not known waits so long for the cluster.
	callTime = 2 * time.Minute
	// stopTime is how long the requests in progress get once the server is told to stop.
	stopTime = 10 * time.Second
)

// Server serves Slurm's REST API.
type Server struct {
	controllers *controllers
	connections *quota.Users
	turns       turns
	// cluster is the cluster's name as it was last read, for answers to callers who cannot read it.
	cluster atomic.Value
	log     *slog.Logger
}

// New finds the controllers, and returns a Server that calls them.
func New(ctx context.Context, log *slog.Logger) (*Server, error) {
	found, err := findControllers(ctx, log)
	if err != nil {
		return nil, err
	}
	return &Server{controllers: found, connections: quota.NewUsers(quota.Settings{Daemon: "quorate rest"}), log: log}, nil
}

type connKey struct{}

// Serve serves what Endpoint.Listen has returned, until ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: s.handler(), MaxHeaderBytes: headerBytes, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: quota.GreetingTime, ReadTimeout: readTime, IdleTimeout: idleTime,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if secure, isTLS := conn.(*tls.Conn); isTLS {
				conn = secure.NetConn()
			}
			return context.WithValue(ctx, connKey{}, conn)
		},
	}
	go s.controllers.follow(ctx)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Join(err, s.controllers.close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), stopTime)
	defer cancel()
	if server.Shutdown(grace) != nil {
		s.log.Warn("stopping with requests still in progress")
	}
	return errors.Join(server.Close(), s.controllers.close())
}

// handler serves every path with and without a last slash.
func (s *Server) handler() http.Handler {
	byPath := map[string]map[string]http.HandlerFunc{}
	add := func(method, path string, serve http.HandlerFunc) {
		path = strings.TrimSuffix(path, "/")
		if byPath[path] == nil {
			byPath[path] = map[string]http.HandlerFunc{}
		}
		byPath[path][method] = serve
	}
	for _, version := range slurmjson.Versions() {
		for _, r := range slices.Concat(routes(version), refusedRoutes()) {
			add(r.method, r.fullPath(version), func(w http.ResponseWriter, request *http.Request) { s.serve(w, request, r, version) })
		}
	}
	for path, serve := range documentHandlers() {
		add(http.MethodGet, path, serve)
	}
	mux := http.NewServeMux()
	for path, byMethod := range byPath {
		serve := func(w http.ResponseWriter, r *http.Request) {
			if serve := byMethod[r.Method]; serve != nil {
				serve(w, r)
				return
			}
			for method := range byMethod {
				w.Header().Add("Allow", method)
			}
			writeText(w, r, http.StatusMethodNotAllowed, "Requested REST method is not defined at URL. Please view /openapi/v3 for API reference.")
		}
		mux.HandleFunc(path, serve)
		mux.HandleFunc(path+"/{$}", serve)
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeText(w, r, http.StatusNotFound, "Unable find requested URL. Please view /openapi/v3 for API reference.")
	})
	return mux
}

// begin sends an answer's header, and returns the writer of its body. If the request's body has not been read, the connection is
// closed rather than wait for it.
func begin(w http.ResponseWriter, status int, contentType string, bodyLeft bool) io.Writer {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if bodyLeft {
		w.Header().Set("Connection", "close")
	}
	w.WriteHeader(status)
	return timedWriter{w}
}

func writeText(w http.ResponseWriter, r *http.Request, status int, text string) {
	_, _ = io.WriteString(begin(w, status, "text/plain", r.ContentLength != 0), text+"\n") // It fails only if the client has gone.
}

// timedWriter gives up on a client that stops reading, however long the whole answer is.
type timedWriter struct{ http.ResponseWriter }

func (w timedWriter) Write(part []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(writeTime)) // If the connection is closed, Write says so.
	return w.ResponseWriter.Write(part)
}
