package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/internal/fleet"
	"github.com/sqsbreaker/sqsbreaker/internal/redisx"
)

// readBreaker reads one breaker, and helps with a name that is not found.
func readBreaker(ctx context.Context, store *breaker.Store, name string) (fleet.Reading, error) {
	f, err := fleet.ReadOne(ctx, store, name)
	if errors.Is(err, breaker.ErrNotFound) {
		err = noSuchBreaker(ctx, store, name)
	}
	return f, err
}

func noSuchBreaker(ctx context.Context, store *breaker.Store, name string) error {
	all, _ := fleet.Read(ctx, store) // only for the advice
	var names []string
	for _, b := range all.Breakers {
		names = append(names, b.Name)
	}
	advice := `"sqsbreaker status" lists them`
	if near := nearest(name, names); len(near) > 0 {
		advice = "did you mean " + strings.Join(near, " or ") + "?"
	} else if len(names) == 0 {
		advice = fmt.Sprintf("there is none at all under the prefix %q, so check --redis and --prefix", redisx.Of(store).Prefix)
	}
	return exitError{fmt.Errorf("no breaker is named %q; %s", name, advice), exitNotFound}
}

// nearest quotes the few names that typed may be a part or a misspelling of.
func nearest(typed string, names []string) []string {
	const most = 5
	typed = strings.ToLower(typed)
	distances := make(map[string]int)
	var near []string
	for _, name := range names {
		lower := strings.ToLower(name)
		distances[name] = levenshtein.ComputeDistance(typed, lower)
		if distances[name] <= max(2, len(typed)/4) || strings.Contains(lower, typed) {
			near = append(near, name)
		}
	}
	slices.SortStableFunc(near, func(a, b string) int { return distances[a] - distances[b] })
	near = near[:min(len(near), most)]
	for i, name := range near {
		near[i] = strconv.Quote(name)
	}
	return near
}
