package dashboard_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/consumer/dashboard"
)

func TestNewReportsEveryMistake(t *testing.T) {
	_, err := dashboard.New(dashboard.Config{
		Queues:       []string{"orders", "not a queue"},
		Token:        " \n",
		AllowedHosts: []string{"https://ops.example.com", "*.example.com"},
	})
	for _, field := range []string{"Store", "SQS", "Queues[1]", "Token", "AllowedHosts[0]", "AllowedHosts[1]"} {
		if err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("the error does not name %s: %v", field, err)
		}
	}
}

func TestAShortTokenIsRefusedAndNotRepeated(t *testing.T) {
	short := token[:15]
	_, err := dashboard.New(dashboard.Config{Store: breaker.NewMemoryStore(), Token: short + "\n"})
	if err == nil || !strings.Contains(err.Error(), "at least 16 bytes") || strings.Contains(err.Error(), short) {
		t.Errorf("got %v", err)
	}
}

func TestWhoIsServed(t *testing.T) {
	var (
		open    = dashboard.Config{}
		locked  = dashboard.Config{Token: token + "\n"}
		mounted = dashboard.Config{AllowedHosts: []string{"Ops.Example.com"}}
		both    = dashboard.Config{Token: token, AllowedHosts: []string{"ops.example.com"}}
		remote  = from("192.0.2.7:50000")
	)
	for _, tt := range []struct {
		name    string
		cfg     dashboard.Config
		request []tweak
		want    int
	}{
		{"localhost", open, nil, http.StatusOK},
		{"127.0.0.1", open, []tweak{host("127.0.0.1:8080")}, http.StatusOK},
		{"IPv6 loopback", open, []tweak{from("[::1]:50000"), host("[::1]:8080")}, http.StatusOK},
		{"another machine", open, []tweak{remote}, http.StatusForbidden},
		{"another machine through a local proxy", open, []tweak{header("X-Forwarded-For", "192.0.2.7")}, http.StatusForbidden},
		{"a proxy that adds only Forwarded", open, []tweak{header("Forwarded", "for=192.0.2.7")}, http.StatusForbidden},
		{"a proxy that adds only X-Real-IP", open, []tweak{header("X-Real-IP", "192.0.2.7")}, http.StatusForbidden},
		{"a proxy that adds only X-Forwarded-Host", open, []tweak{header("X-Forwarded-Host", "ops.example.com")}, http.StatusForbidden},
		{"a proxy that adds only X-Forwarded-Proto", open, []tweak{header("X-Forwarded-Proto", "https")}, http.StatusForbidden},
		{"a proxy that adds only Via", open, []tweak{header("Via", "1.1 proxy")}, http.StatusForbidden},
		{"a rebound name", open, []tweak{host("other.example:8080")}, http.StatusForbidden},
		{"a name that starts like localhost", open, []tweak{host("localhost.other.example")}, http.StatusForbidden},
		{"no host", open, []tweak{host("")}, http.StatusForbidden},
		{"no token, even on loopback", locked, nil, http.StatusUnauthorized},
		{"a wrong token", locked, []tweak{header("Authorization", "Bearer "+token[:15])}, http.StatusUnauthorized},
		{"the token as the user name", locked, []tweak{login(token, "")}, http.StatusUnauthorized},
		{"a bearer token", locked, []tweak{remote, host("any.example"), header("Authorization", "Bearer "+token)}, http.StatusOK},
		{"the token as a password", locked, []tweak{remote, login("", token)}, http.StatusOK},
		{"an allowed host", mounted, []tweak{remote, host("ops.example.com:8443")}, http.StatusOK},
		{"a host that is not allowed", mounted, []tweak{remote, host("other.example.com")}, http.StatusForbidden},
		{"an allowed host without the token", both, []tweak{host("ops.example.com")}, http.StatusUnauthorized},
	} {
		t.Run(tt.name, func(t *testing.T) {
			h := newDashboard(t, tt.cfg)
			for _, path := range []string{"/", "/app.js", "/fleet", "/queues"} {
				w := get(h, path, tt.request...)
				wantReply(t, w, tt.want)
				if policy := w.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") {
					t.Errorf("%s has the policy %q", path, policy)
				}
			}
		})
	}
}

func TestOtherSitesMayOnlyLinkToThePage(t *testing.T) {
	store := breaker.NewMemoryStore()
	call(t, store, "payments", nil)
	h := newDashboard(t, dashboard.Config{Store: store, AllowOrders: true})

	for _, foreign := range []tweak{
		header("Sec-Fetch-Site", "cross-site"),
		header("Sec-Fetch-Site", "same-site"),
		header("Origin", "http://localhost:9999"),
	} {
		wantReply(t, get(h, "/", foreign), http.StatusOK)
		wantReply(t, get(h, "/fleet", foreign), http.StatusForbidden)
		wantReply(t, get(h, "/queues", foreign), http.StatusForbidden)
		wantReply(t, order(h, `{"breaker": "payments", "action": "hold-open"}`, foreign), http.StatusForbidden)
	}
	if state := statusOf(t, store, "payments").State; state != breaker.Closed {
		t.Errorf("the breaker is %v", state)
	}
}

func TestWorksUnderAPrefix(t *testing.T) {
	h := newDashboard(t, dashboard.Config{})
	for name, mounted := range map[string]http.Handler{
		"as it is":                h,
		"stripped":                http.StripPrefix("/ops/sqs", h),
		"stripped with its slash": http.StripPrefix("/ops/sqs/", h),
	} {
		t.Run(name, func(t *testing.T) {
			wantReply(t, get(mounted, "/ops/sqs/"), http.StatusOK, "<!doctype html>")
			wantReply(t, get(mounted, "/ops/sqs/fleet"), http.StatusOK, `"breakers":[]`)
			wantReply(t, get(mounted, "/ops/sqs/missing"), http.StatusNotFound)
		})
	}
	if to := get(http.StripPrefix("/ops/sqs", h), "/ops/sqs").Header().Get("Location"); to != "./sqs/" {
		t.Errorf("without its slash, the page redirects to %q", to)
	}
}
