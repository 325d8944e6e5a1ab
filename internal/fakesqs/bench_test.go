package fakesqs_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

// BenchmarkRound receives, deletes and replaces ten messages. The "server" rounds
// call the handler directly and the "sdk" rounds go through the client, so their
// ratio bounds the server's share of a consumer's time. The cost should hardly
// depend on the backlog.
func BenchmarkRound(b *testing.B) {
	for _, cfg := range []fakesqs.QueueConfig{standard, fifo} {
		for _, backlog := range []int{1000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/backlog=%d", cfg.Name, backlog), func(b *testing.B) {
				r := newRig(b, cfg)
				sent := 0
				m := fakesqs.Message{Body: strings.Repeat("x", 200), Attributes: map[string]string{"worker": "charge"}}
				send := func(n int) {
					for range n {
						sent++
						m.GroupID = strconv.Itoa(sent % 5000)
						r.Send(m)
					}
				}
				send(backlog)
				measure := func(round func(*testing.B, *rig)) func(*testing.B) {
					return func(b *testing.B) {
						for b.Loop() {
							round(b, r)
							send(10)
						}
						equal(b, "depth", r.Depth(), fakesqs.Depth{Visible: backlog})
						b.ReportMetric(float64(10*b.N)/b.Elapsed().Seconds(), "messages/s")
					}
				}
				b.Run("server", measure(serverRound))
				b.Run("sdk", measure(sdkRound))
			})
		}
	}
}

func sdkRound(b *testing.B, r *rig) {
	messages, err := r.tryReceive(0)
	if err == nil {
		_, err = r.deleteBatch(messages)
	}
	if err != nil {
		b.Fatal(err)
	}
}

func serverRound(b *testing.B, r *rig) {
	call := func(action string, body []byte) []byte {
		reply := httptest.NewRecorder()
		request, _ := http.NewRequest(http.MethodPost, "/", bytes.NewReader(body))
		request.Header.Set("X-Amz-Target", "AmazonSQS."+action)
		r.server.ServeHTTP(reply, request)
		if reply.Code != http.StatusOK {
			b.Fatal(reply.Body)
		}
		return reply.Body.Bytes()
	}
	receive := fmt.Appendf(nil, `{"QueueUrl":%q,"MaxNumberOfMessages":10,"MessageAttributeNames":["All"],"MessageSystemAttributeNames":["All"]}`, *r.url)
	deletes := fmt.Appendf(nil, `{"QueueUrl":%q,"Entries":[`, *r.url)
	for i, rest := range bytes.Split(call("ReceiveMessage", receive), []byte(`"ReceiptHandle":"`))[1:] {
		handle, _, _ := bytes.Cut(rest, []byte(`"`))
		deletes = fmt.Appendf(deletes, `{"Id":"%d","ReceiptHandle":"%s"},`, i, handle)
	}
	call("DeleteMessageBatch", append(deletes[:len(deletes)-1], "]}"...))
}
