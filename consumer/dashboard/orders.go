package dashboard

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/internal/fleet"
	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

const (
	maxOrderBytes  = 16 << 10
	maxReasonBytes = 1024 // the store's limit
	maxUserBytes   = 100
)

type orderRequest struct {
	Breaker string         `json:"breaker"`
	Action  breaker.Action `json:"action"`
	Reason  string         `json:"reason"`
	Seconds uint32         `json:"seconds"` // zero: until it is lifted
}

func (d *dashboard) serveOrder(w http.ResponseWriter, r *http.Request) {
	if !d.allowOrders {
		http.Error(w, "This dashboard is read-only.", http.StatusForbidden)
		return
	}
	name, order, err := parseOrder(w, r)
	if err != nil {
		http.Error(w, fmt.Sprintf("The order is not valid: %v.", err), http.StatusBadRequest)
		return
	}

	// Apply would create a breaker of any name.
	before, err := fleet.ReadOne(r.Context(), d.store, name)
	switch {
	case errors.Is(err, breaker.ErrNotFound):
		http.Error(w, fmt.Sprintf("There is no breaker named %q.", name), http.StatusNotFound)
		return
	case before.Breakers == nil:
		http.Error(w, fmt.Sprintf("The order was not given: %v.", err), http.StatusBadGateway)
		return
	}

	status, err := d.store.Apply(r.Context(), name, order)
	d.fleet.expire()
	if err != nil {
		d.logger.WarnContext(r.Context(), "dashboard order not confirmed", "breaker", name, "action", order.Action, "author", order.Author, "error", err)
		http.Error(w, fmt.Sprintf("The order was not confirmed: %v.", err), http.StatusBadGateway)
		return
	}
	d.logger.InfoContext(r.Context(), "dashboard order given", "breaker", name, "action", order.Action, "author", order.Author, "reason", order.Reason, "for", order.For)
	writeJSON(w, fleet.Describe(status, before.Processes))
}

func parseOrder(w http.ResponseWriter, r *http.Request) (name string, order breaker.Order, err error) {
	var req orderRequest
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxOrderBytes))
	decoder.DisallowUnknownFields()
	switch err = decoder.Decode(&req); {
	case err != nil:
	case req.Breaker == "":
		err = errors.New("it names no breaker")
	case req.Action != breaker.HoldOpen && req.Action != breaker.CloseNow && req.Action != breaker.ProbeNow:
		err = fmt.Errorf("the action must be %v, %v or %v", breaker.HoldOpen, breaker.CloseNow, breaker.ProbeNow)
	case req.Seconds != 0 && req.Action != breaker.HoldOpen:
		err = fmt.Errorf("%v acts once, and takes no seconds", req.Action)
	case len(req.Reason) > maxReasonBytes:
		err = fmt.Errorf("the reason has %d bytes, and the limit is %d", len(req.Reason), maxReasonBytes)
	}
	return req.Breaker, breaker.Order{
		Action: req.Action,
		Author: author(r),
		Reason: strings.TrimSpace(req.Reason),
		For:    time.Duration(req.Seconds) * time.Second,
	}, err
}

// author is the user name that the viewer gave, which nothing checks, or else their address.
func author(r *http.Request) string {
	who, _, _ := r.BasicAuth()
	if who == "" {
		who, _, _ = net.SplitHostPort(r.RemoteAddr)
	}
	return strings.TrimSpace(sqsx.Clip(who, maxUserBytes) + " (dashboard)")
}
