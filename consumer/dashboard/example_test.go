package dashboard_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/consumer/dashboard"
)

func ExampleNew() {
	const token = "read this from your secret store"
	handler, err := dashboard.New(dashboard.Config{
		Store: breaker.NewMemoryStore(), // for a fleet, the consumers' Redis store
		Token: token,
	})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/ops/sqs/", handler)

	// A browser asks for the token, and sends it as the password.
	for _, password := range []string{"a guess", token} {
		request, reply := httptest.NewRequest(http.MethodGet, "/ops/sqs/", nil), httptest.NewRecorder()
		request.SetBasicAuth("on-call", password)
		mux.ServeHTTP(reply, request)
		fmt.Println(http.StatusText(reply.Code))
	}
	// Output:
	// Unauthorized
	// OK
}
