package fakesqs

import "time"

// Request describes a call to the function given to [Server.SetFault].
type Request struct {
	Action    string
	Queue     string // the bare name
	Entries   int    // batch entries, or MaxNumberOfMessages
	AccessKey string
}

// Fault says what goes wrong with one request. The zero value is no fault.
type Fault struct {
	// Code refuses the call, as in "AccessDenied", "RequestThrottled",
	// "InternalError" or "ExpiredToken". Status has a default for each code.
	Code   string
	Status int
	// Hang does nothing and never answers, until the caller gives up.
	Hang bool
	// Delay is extra time before the action.
	Delay time.Duration
	// LoseReply does the action, then breaks the connection.
	LoseReply bool
	// Repeat does the action twice and answers with the second result.
	Repeat bool
	// FailEntries are the positions of a batch that are not done, and are
	// listed in Failed with SenderFault.
	FailEntries []int
	SenderFault bool
	// Duplicate makes a standard receive leave a twin of each message behind,
	// which is delivered and deleted apart from the first.
	Duplicate bool
	// CorruptMD5 gives the first message of a receive a wrong MD5OfBody.
	CorruptMD5 bool
}

// SetFault has decide asked once per request, outside the server's locks and
// maybe concurrently. Nil clears it.
func (s *Server) SetFault(decide func(Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = decide
}

// SetLatency delays every request, half before its action and half after.
func (s *Server) SetLatency(roundTrip time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latency = roundTrip
}
