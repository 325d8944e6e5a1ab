package sqsx_test

import (
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

func carrying(origin string) *types.Message {
	return &types.Message{MessageId: aws.String("own"), Body: aws.String("body"), MessageAttributes: map[string]types.MessageAttributeValue{
		sqsx.OriginAttribute: {DataType: aws.String("String"), StringValue: &origin},
	}}
}

// The files in testdata/v1 are what released versions wrote. Never change them.
func TestVersion1OfTheOriginIsReadAndWritten(t *testing.T) {
	const id, sent = "5fea7756-0ea4-451a-a703-a558b933e274", 1798200000000
	for _, want := range []sqsx.Origin{
		{Version: 1, Kind: sqsx.Requeued, ID: id, SentAt: sent, Attempts: 2, Source: "orders", Type: "charge"},
		{Version: 1, Kind: sqsx.DeadLettered, ID: id, SentAt: sent, Attempts: 3, Source: "orders", Type: "Billing::ChargeWorker", Reason: `permanent: card "4242" expired`},
		{Version: 1, Kind: sqsx.Redriven, ID: id, SentAt: sent, Source: "orders.fifo"},
	} {
		golden, err := os.ReadFile("testdata/v1/" + string(want.Kind) + ".json")
		if err != nil {
			t.Fatal(err)
		}
		if got := sqsx.OriginOf(carrying(string(golden))); got != want {
			t.Errorf("read %+v, want %+v", got, want)
		}
		entry, _ := sqsx.Copy(&types.Message{Body: aws.String("body")}, want, false)
		if got := aws.ToString(entry.MessageAttributes[sqsx.OriginAttribute].StringValue); got != string(golden) {
			t.Errorf("wrote %s, want %s", got, golden)
		}
	}
}

func TestAnOriginOfALaterVersionIsNotOverwritten(t *testing.T) {
	const later = `{"v":2,"id":{"shape":"unknown"}}`
	entry, marked := sqsx.Copy(carrying(later), sqsx.Origin{Kind: sqsx.Requeued, ID: "own"}, false)
	if got := aws.ToString(entry.MessageAttributes[sqsx.OriginAttribute].StringValue); marked || got != later {
		t.Errorf("got %s, marked %v", got, marked)
	}
}

func FuzzACopyCanBeSentAndReadBack(f *testing.F) {
	f.Add(`{"v":1,"kind":"requeued","id":"\uffff","sent":1,"source":"q"}`, "bad \x00 byte \xff")
	f.Add(`[`, strings.Repeat("<", 5000))
	f.Fuzz(func(t *testing.T, stored, reason string) {
		m := carrying(stored)
		m.Attributes = map[string]string{"SentTimestamp": "1"}
		origin := sqsx.OriginOf(m)
		origin.Kind, origin.Source, origin.Type, origin.Reason = sqsx.DeadLettered, "q", reason, reason
		entry, marked := sqsx.Copy(m, origin, false)
		if !marked {
			return
		}
		text := aws.ToString(entry.MessageAttributes[sqsx.OriginAttribute].StringValue)
		if strings.ContainsFunc(text, func(r rune) bool { return !sqsx.LegalRune(r) }) {
			t.Errorf("SQS would refuse %q", text)
		}
		if got := sqsx.OriginOf(carrying(text)); got.ID != origin.ID || got.Kind != sqsx.DeadLettered {
			t.Errorf("read back %+v from %q", got, text)
		}
	})
}
