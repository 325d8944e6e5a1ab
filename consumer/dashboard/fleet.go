package dashboard

import (
	"context"
	"time"

	"github.com/sqsbreaker/sqsbreaker/internal/fleet"
	"github.com/sqsbreaker/sqsbreaker/internal/redisx"
)

const fleetInterval = time.Second

// fleetView is a reading of the store, and what the page needs to show it.
type fleetView struct {
	fleet.Reading
	Shared      bool   `json:"shared"` // false on a memory store, which lists no processes
	AllowOrders bool   `json:"allow_orders"`
	Problem     string `json:"problem,omitempty"`
}

func (d *dashboard) readFleet(ctx context.Context) fleetView {
	reading, err := fleet.Read(ctx, d.store)
	view := fleetView{Reading: reading, Shared: redisx.Of(d.store) != nil, AllowOrders: d.allowOrders}
	if err != nil {
		view.Problem = err.Error()
	}
	return view
}
