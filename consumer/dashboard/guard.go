package dashboard

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// The page runs only its own files, and the browser refuses it any way to turn text into markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Nothing slows down a guesser, so the token must be long.
const minTokenBytes = 16

var hostPattern = regexp.MustCompile(`^([\w.-]+|\[[[:xdigit:]:.]+\])(:\d+)?$`)

// guard decides who is served.
type guard struct {
	token   string
	hosts   []string
	origins *http.CrossOriginProtection
}

func newGuard(token string, hosts []string) (*guard, error) {
	// A token that was read from a file often ends in a newline.
	g := &guard{token: strings.TrimSpace(token), origins: http.NewCrossOriginProtection()}
	var errs []error
	if token != "" && len(g.token) < minTokenBytes {
		errs = append(errs, fmt.Errorf("dashboard: Token needs at least %d bytes, without the space around it: make one with \"openssl rand -hex 16\"", minTokenBytes))
	}
	for i, host := range hosts {
		if host = strings.TrimSpace(host); !hostPattern.MatchString(host) {
			errs = append(errs, fmt.Errorf("dashboard: AllowedHosts[%d] is %q: give a host such as ops.example.com, with no scheme, path or wildcard", i, host))
		}
		g.hosts = append(g.hosts, hostName(host))
	}
	return g, errors.Join(errs...)
}

// admit reports whether r may be served, and answers it if not.
func (g *guard) admit(w http.ResponseWriter, r *http.Request) bool {
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	host := hostName(r.Host)
	switch {
	case g.token != "" && !g.hasToken(r):
		header.Set("WWW-Authenticate", `Basic realm="sqsbreaker", charset="UTF-8"`)
		http.Error(w, "This dashboard needs its token. Give it as the password, with any user name.", http.StatusUnauthorized)
	case g.token != "", slices.Contains(g.hosts, host):
		return true
	case !isLocalPeer(r):
		http.Error(w, "Without a token, this dashboard serves only its own machine.", http.StatusForbidden)
	case !isLoopbackHost(host):
		// Any site can point its own name at 127.0.0.1, but it cannot change the Host that a browser sends.
		http.Error(w, "Without a token, this dashboard answers only to localhost, 127.0.0.1 and [::1].", http.StatusForbidden)
	default:
		return true
	}
	return false
}

func (g *guard) hasToken(r *http.Request) bool {
	_, given, ok := r.BasicAuth()
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); !ok && strings.EqualFold(scheme, "Bearer") {
		given = bearer
	}
	// Digests have one length, so the time taken says nothing of the token's.
	got, want := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(g.token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// sameOrigin refuses the requests of other sites' pages. The standard check lets
// every GET pass, but here a GET costs calls to Redis and SQS.
func (g *guard) sameOrigin(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		unsafe := *r
		unsafe.Method = http.MethodPost
		if err := g.origins.Check(&unsafe); err != nil {
			http.Error(w, fmt.Sprintf("Refused: %v.", err), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// isLocalPeer is false for a proxy on this machine that says it speaks for another.
func isLocalPeer(r *http.Request) bool {
	for _, name := range []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip"} {
		if len(r.Header.Values(name)) > 0 {
			return false
		}
	}
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	return err == nil && peer.Addr().IsLoopback()
}

func isLoopbackHost(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

func hostName(hostPort string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostPort}).Hostname()), ".")
}
