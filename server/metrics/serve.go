package metrics

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc/quota"
)

// Serve serves HTTP until ctx ends. It returns nil at once if the settings name no address.
func (m *Meter) Serve(ctx context.Context, settings config.Daemon) error {
	if settings.HTTPListen == "" {
		return nil
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", m.ready)
	if settings.Pprof {
		routes.HandleFunc("GET /debug/pprof/", pprof.Index)
		routes.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		routes.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	listener, err := quota.Listen(settings.HTTPListen)
	if err != nil {
		return fmt.Errorf("http_listen: %w", err)
	}
	server := &http.Server{Handler: routes, ReadHeaderTimeout: quota.GreetingTime, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 32 << 10}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // the error is that of Serve
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("http_listen: %w", err)
	}
	return nil
}

func (m *Meter) ready(w http.ResponseWriter, _ *http.Request) {
	leadership, _ := m.member.Leadership()
	noFiles := quota.CheckFiles()
	switch {
	case noFiles != nil:
		http.Error(w, noFiles.Error(), http.StatusServiceUnavailable)
	case leadership.Withdrawn:
		http.Error(w, "this controller is stalled: it cannot write its log or apply it", http.StatusServiceUnavailable)
	case !leadership.HasLeader():
		http.Error(w, "there is no leader", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}
