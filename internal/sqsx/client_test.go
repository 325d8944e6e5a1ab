package sqsx_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

type bodySpy struct {
	sqs.HTTPClient
	sawWriteTo *bool
}

func (s bodySpy) Do(r *http.Request) (*http.Response, error) {
	_, *s.sawWriteTo = r.Body.(io.WriterTo)
	return s.HTTPClient.Do(r)
}

func TestATunedClientHidesWriteToAndLeavesTheOriginalAlone(t *testing.T) {
	server := fakesqs.New()
	defer server.Close()
	var sawWriteTo bool
	original := server.Client(func(o *sqs.Options) { o.HTTPClient = bodySpy{o.HTTPClient, &sawWriteTo} })
	tuned, closeIdle := sqsx.Tune(original)
	defer closeIdle()

	for client, want := range map[*sqs.Client]bool{original: true, tuned: false} {
		if _, err := client.ListQueues(t.Context(), nil); err != nil {
			t.Fatal(err)
		}
		if sawWriteTo != want {
			t.Errorf("the body has WriteTo: got %v, want %v", sawWriteTo, want)
		}
	}
}
