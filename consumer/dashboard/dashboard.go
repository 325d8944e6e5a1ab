// Package dashboard serves a live page about a fleet of consumers: its breakers,
// queues and processes.
//
// The handler has no goroutine of its own. It reads Redis and SQS only when a
// page asks, and all viewers share those readings. By default it is read-only,
// and answers only on loopback. The JSON routes beneath the page are private to
// it, and may change in any release.
package dashboard

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sqsbreaker/sqsbreaker/breaker"
)

// Config describes a dashboard.
type Config struct {
	// Store holds the fleet's breakers. It is required.
	Store *breaker.Store
	// SQS reads the depth of queues. Default: none, so that no depth is shown.
	SQS *sqs.Client
	// Queues are names, URLs or ARNs to show besides the queues that live
	// processes report. They need SQS. Default: none.
	Queues []string
	// AllowOrders adds buttons that open, close and probe a breaker for the whole
	// fleet. Default: read-only.
	AllowOrders bool
	// Token is required of every request, as a bearer token or as the password of
	// basic authentication. It must have at least 16 bytes. Default: none, so that
	// only loopback peers that name a loopback host are served.
	Token string
	// AllowedHosts are host names, such as "ops.example.com", under which any peer
	// is served. It is for a dashboard behind your own authentication, and does
	// not waive Token. Default: none.
	AllowedHosts []string
	// Logger gets each order. Default: slog.Default().
	Logger *slog.Logger

	_ [0]func()
}

// New returns the dashboard's handler. Mount it at any path that ends in a slash,
// with or without [http.StripPrefix]. New does no I/O, and reports every mistake
// in cfg at once.
func New(cfg Config) (http.Handler, error) {
	var storeErr error
	if cfg.Store == nil {
		storeErr = errors.New("dashboard: Store is required")
	}
	guard, guardErr := newGuard(cfg.Token, cfg.AllowedHosts)
	depths, queuesErr := newQueueReader(cfg.SQS, cfg.Queues)
	if err := errors.Join(storeErr, guardErr, queuesErr); err != nil {
		return nil, err
	}

	d := &dashboard{
		store:       cfg.Store,
		allowOrders: cfg.AllowOrders,
		logger:      cmp.Or(cfg.Logger, slog.Default()),
		guard:       guard,
		routes:      http.NewServeMux(),
	}
	d.fleet = newShared(fleetInterval, d.readFleet)
	queues := newShared(queuesInterval, depths.following(d.fleet))

	d.routes.Handle("GET /{$}", asset("index.html"))
	for _, name := range []string{"style.css", "icon.svg", "app.js", "breakers.js", "charts.js", "dom.js", "format.js", "history.js", "orders.js", "tables.js"} {
		d.routes.Handle("GET /"+name, asset(name))
	}
	d.routes.Handle("GET /fleet", guard.sameOrigin(d.fleet))
	d.routes.Handle("GET /queues", guard.sameOrigin(queues))
	d.routes.Handle("POST /orders", guard.sameOrigin(http.HandlerFunc(d.serveOrder)))
	return d, nil
}

type dashboard struct {
	store       *breaker.Store
	allowOrders bool
	logger      *slog.Logger
	guard       *guard
	routes      *http.ServeMux
	fleet       *shared[fleetView]
}

func (d *dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !d.guard.admit(w, r) {
		return
	}
	// The page's links are relative, so its address must end in a slash.
	if asked, _, _ := strings.Cut(r.RequestURI, "?"); r.URL.Path == "" && asked != "" && !strings.HasSuffix(asked, "/") {
		w.Header().Set("Location", "./"+path.Base(asked)+"/")
		w.WriteHeader(http.StatusTemporaryRedirect)
		return
	}
	// Routes are one segment long, so whatever comes before it is the mount point.
	_, last := path.Split(r.URL.Path)
	r = r.Clone(r.Context())
	r.URL.Path, r.URL.RawPath = "/"+last, ""
	d.routes.ServeHTTP(w, r)
}

//go:embed page
var page embed.FS

func asset(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/"+name) }
}

func writeJSON[T any](w http.ResponseWriter, value T) {
	body, err := json.Marshal(value)
	if err != nil {
		http.Error(w, fmt.Sprintf("Encoding the reply: %v.", err), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // a viewer that has left needs no answer
}
